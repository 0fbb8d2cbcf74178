"""The families that have not yet moved to a folder of their own."""
