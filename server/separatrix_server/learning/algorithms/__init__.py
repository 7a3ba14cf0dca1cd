"""One module for each algorithm, named as in algorithms.proto, each with an `ALGORITHM`."""
