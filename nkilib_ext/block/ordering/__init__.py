"""Puts the rows of a matrix in order, from HBM to HBM, for both layers.

``words`` gives each element a rank of its own, which ``bitonic`` sorts on the chip and ``sorted_rows`` in HBM.
"""
