"""Numerical methods that the algorithms are built from."""
