"""A plan of blocks in; out, a small tensor program, optimised and put in running order."""
