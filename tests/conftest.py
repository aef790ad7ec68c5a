"""Tests run side by side in several processes, so each keeps to one thread."""

import torch

torch.set_num_threads(1)
