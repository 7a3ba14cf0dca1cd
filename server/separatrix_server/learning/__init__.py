"""Algorithms, fitted models and metrics, on plain arrays."""
