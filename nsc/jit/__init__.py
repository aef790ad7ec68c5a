"""Native code without a C compiler: a thin wrapper on llvmlite."""
