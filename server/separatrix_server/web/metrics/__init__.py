"""What Prometheus is given at /metrics."""
