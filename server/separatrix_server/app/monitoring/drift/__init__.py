"""Whether the rows that a version answers have changed since its training, and how."""
