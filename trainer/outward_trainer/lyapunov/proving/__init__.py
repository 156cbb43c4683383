"""Proves the obligations of one W with its constants, and then what the report should add."""
