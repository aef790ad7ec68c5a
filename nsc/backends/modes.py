"""The modes of torch in which only its own operations will do."""

import torch
from torch.autograd import forward_ad


def is_transformed() -> bool:
    """Whether `torch.func`, forward-mode derivatives or a tracer must see each operation."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch.jit.is_tracing()
    )
