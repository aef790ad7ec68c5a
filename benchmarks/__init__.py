"""nsc beside hand-written torch, PyG and PyNeuraLogic. See docs/performance.md."""
