"""References for sorting a tile, and selecting from it."""

from ..lanes import Array
from ..ops import selection

__all__ = ["sort", "topk"]


def sort(src: Array, descending: bool = False) -> tuple[Array, Array]:
    """A stable sort of all the elements, and their flat indices, both in ``src``'s shape."""
    values, indices = selection.sort(src.ravel(), descending)
    return values.reshape(src.shape), indices.reshape(src.shape)


def topk(src: Array, k: int) -> tuple[Array, Array]:
    """The k largest of all the elements, and their flat indices, both as flat sequences."""
    return selection.topk(src.ravel(), k)
