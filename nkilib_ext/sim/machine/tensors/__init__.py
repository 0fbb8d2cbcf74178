"""Tensors and scalars: their views, their places in memory, and how an instruction sees them."""
