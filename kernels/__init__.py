"""Whole kernels, HBM in and HBM out, to run and to copy from. ``python -m kernels.NAME`` checks one against NumPy."""
