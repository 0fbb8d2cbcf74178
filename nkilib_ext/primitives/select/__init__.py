"""The largest and smallest lanes of each column, and sorting."""
