"""The Separatrix server."""
