"""One module for each kind of fitted model, each with a `MODEL`."""
