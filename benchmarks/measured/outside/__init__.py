"""Timings of kernels that are too long to write again. They run unchanged, from checkouts of their repositories."""
