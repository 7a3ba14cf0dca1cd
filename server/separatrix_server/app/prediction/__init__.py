"""Answers calls: picks their version, admits their work and has it observed."""
