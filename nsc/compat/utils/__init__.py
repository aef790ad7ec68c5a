"""Drawings, and the example datasets."""
