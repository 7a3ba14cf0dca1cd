"""What the dashboard shows of a job or a model, as data for JSON."""
