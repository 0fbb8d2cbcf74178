"""Scans whose course depends on data: segments with run-time boundaries, and recurrences."""
