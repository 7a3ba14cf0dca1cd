"""Columns to matrices: types, gaps, scaling, categories and text."""
