"""The rules: jobs, serving and promotion."""
