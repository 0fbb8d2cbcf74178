"""Votes, and lanes that take different paths."""
