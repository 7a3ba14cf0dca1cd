"""Kept answers, the true labels that arrive for them, and what those say of a rollout."""
