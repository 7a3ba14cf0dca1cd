"""Names, versions and encoders: what is stored, and the rules for putting it into service."""
