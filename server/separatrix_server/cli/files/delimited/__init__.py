"""CSV, TSV and columns aligned with spaces. `table.py` is the entry."""
