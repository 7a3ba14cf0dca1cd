"""The HTTP adapter: the dashboard, the event stream and the metrics."""
