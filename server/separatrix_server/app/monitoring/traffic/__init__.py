"""Counts of the calls to each version: in memory, in the database, and in a report."""
