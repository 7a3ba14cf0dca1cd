"""The work of `predict` and `evaluate`: a file goes to a model a block at a time."""
