"""A version's training profile, which monitoring compares live rows and answers with."""
