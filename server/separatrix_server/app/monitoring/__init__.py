"""What is observed of a version once it is called."""
