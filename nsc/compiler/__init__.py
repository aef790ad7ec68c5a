"""A plan of layers in; out, a small tensor program, optimised and put in running order."""
