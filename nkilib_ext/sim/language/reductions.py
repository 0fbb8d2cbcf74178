"""Reductions along the free axes that return a new SBUF tile."""

import math
from collections.abc import Sequence
from typing import Protocol

from ..isa import symbols
from ..isa.operators import OPERATOR_NAMES, Function
from ..isa.reductions import Axis, tensor_partition_reduce, tensor_reduce, trailing_axes
from ..machine.tensors.allocator import ndarray
from ..machine.tensors.indirect_operands import shape_of
from ..machine.tensors.tensor import NkiTensor
from .program import is_sbuf
from .shapes import checked_tile


class Reduction(Protocol):
    def __call__(self, x: NkiTensor, axis: Axis, dtype: str | None = None, keepdims: bool = False) -> NkiTensor: ...


def _reduction(name: str, op: Function) -> Reduction:
    def function(x: NkiTensor, axis: Axis, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
        first = trailing_axes(axis, shape_of("x", x))
        padding = x.ndim - first if keepdims else int(first == 1)
        result = ndarray(x.shape[:first] + (1,) * padding, dtype or x.dtype)
        tensor_reduce(result, op, x, axis)
        return result

    return symbols.named(name, function)


sum, prod = _reduction("sum", symbols.add), _reduction("prod", symbols.multiply)
max, min = _reduction("max", symbols.maximum), _reduction("min", symbols.minimum)
OPERATOR_NAMES.update({max: "maximum", min: "minimum"})  # AWS's kernels also pass these two as op=


def all(x: NkiTensor, axis: Axis, dtype: str | None = None) -> NkiTensor:
    """1 where no element along the axes is zero."""
    return min(symbols.not_equal(checked_tile("x", x), 0.0, "uint8"), axis, dtype or x.dtype)


def mean(x: NkiTensor, axis: Axis, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """The mean along the last free axes or, alone among these functions, across the lanes."""
    checked_tile("x", x)
    if (list(axis) if isinstance(axis, Sequence) else [axis]) == [0]:
        result = ndarray((1, *x.shape[1:]), dtype or x.dtype)
        tensor_partition_reduce(result, symbols.average, x if is_sbuf(x.buffer) else symbols.copy(x))
        return result
    total = sum(x, axis, "float32", keepdims)
    return symbols.multiply(total, 1 / math.prod(x.shape[trailing_axes(axis, x.shape) :]), dtype or x.dtype)
