"""nsc beside hand-written torch, JAX, PyG and PyNeuraLogic. See docs/performance.md."""
