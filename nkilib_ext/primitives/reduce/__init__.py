"""Reductions across lanes."""
