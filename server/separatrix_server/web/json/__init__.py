"""JSON for the RPCs, read and written in pieces so that other calls go on meanwhile."""
