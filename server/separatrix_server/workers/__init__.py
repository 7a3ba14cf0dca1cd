"""Where fits run: local processes, or Dask."""
