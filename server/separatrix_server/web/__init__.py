"""The HTTP adapter: the RPCs, the dashboard and the metrics."""
