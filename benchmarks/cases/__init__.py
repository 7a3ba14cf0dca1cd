"""The training cases: each module has a list `CASES`."""
