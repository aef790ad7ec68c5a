"""A compiled template as a `torch.nn.Module`, and its file."""

from nsc.model.module import Model, compile

__all__ = ["Model", "compile"]
