"""Run a program: by torch operations on any device, and by generated kernels on the CPU."""
