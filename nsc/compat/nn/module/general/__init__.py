"""Modules that are not graph layers."""
