"""The arithmetic of views: shapes, strides and offsets, all in elements, with no storage behind them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import Rule, refuse
from .python_values import NoPythonValue

Shape = tuple[int, ...]


class OutOfRange(Exception):
    """A slice or an index leaves its axis. ``NkiTensor`` makes that an error only if the view is used."""

    def __init__(self, problem: str, way_out: str) -> None:
        self.problem, self.way_out = problem, way_out


class RunTimeIndex:
    """Besides a tile, what can stand for an index that is known only when the kernel runs."""

    __slots__ = ()

    def _as_offset(self, on_chip: bool) -> Any:
        """The tensor that holds the index, for a view of a tile or of a tensor in HBM."""
        refuse(Rule.ARGUMENT, f"{self!r} is not a single index", "pass a (1, 1) tile or a run-time scalar")


@dataclass(frozen=True, eq=False)
class Window(RunTimeIndex):
    """``nl.ds`` with a run-time start."""

    start: object
    size: int


def whole(value: object, what: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, RunTimeIndex | NoPythonValue):
        way_out = "for a run-time start, slice with nl.ds(start, size), or pass scalar_offset= to .ap()"
        refuse(Rule.ARGUMENT, f"{what} must be known at trace time, but is a run-time value", way_out)
    way_out = "divide with //, not /" if isinstance(value, float) else "pass a Python int known at trace time"
    refuse(Rule.ARGUMENT, f"{what} must be an integer, got {value!r}", way_out)


def wholes(values: object, what: str) -> tuple[int, ...]:
    if not isinstance(values, Iterable):
        refuse(Rule.ARGUMENT, f"{what} must be a tuple of integers, got {values!r}", "put them in parentheses")
    given = tuple(values)
    return given if set(map(type, given)) <= {int} else tuple(whole(value, f"each of {what}") for value in given)


def checked_shape(shape: object) -> Shape:
    if not isinstance(shape, (tuple, Sequence)) or not shape:
        refuse(Rule.ARGUMENT, f"a shape is a tuple of sizes, got {shape!r}", "write it as (lanes, columns)")
    sizes = tuple([whole(size, "a size") for size in shape])
    if min(sizes) < 0:
        refuse(Rule.SIZE, f"shape {sizes} has a negative size", "write every size out; only .reshape_dim infers a -1")
    if min(sizes) < 1:
        refuse(Rule.SIZE, f"shape {sizes} has an empty axis", "give every axis at least one element")
    return sizes


def dense_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """How far a pattern goes below and above its first element."""
    low = high = 0
    for size, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return low, high


def merged_axes(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """The fewest (size, stride) pairs that visit the same elements in the same order."""
    merged: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if merged and merged[-1][1] == size * stride:
            merged[-1] = (merged[-1][0] * size, stride)
        elif size > 1:
            merged.append((size, stride))
    return merged


def is_dense(shape: Shape, strides: Shape, step: int = 1) -> bool:
    """Whether a pattern visits one unbroken run, in order. ``step`` is the stride of one element."""
    return strides == (step,) or [stride for _, stride in merged_axes(shape, strides)] in ([], [step])


def restrided(shape: Shape, strides: Shape, new_shape: Shape) -> Shape:
    """Strides that show the same elements in another shape."""
    if math.prod(shape) != math.prod(new_shape):
        refuse(Rule.SIZE, f"cannot reshape axes {shape} to {new_shape}", "keep the number of elements")
    runs = merged_axes(shape, strides)
    left, step = 1, 1
    result = []
    for size in reversed(new_shape):
        if left == 1 and size > 1:
            left, step = runs.pop()
        if left % size:
            problem = f"axes {shape} with strides {strides} cannot be seen as {new_shape}"
            refuse(Rule.LAYOUT, problem, "copy the view into a fresh tile, and reshape that")
        result.append(step)
        left, step = left // size, step * size
    return tuple(reversed(result))


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int
    on_chip: bool

    def axis(self, dim: object, *, free: bool = False, extra: int = 0) -> int:
        """Check an axis number; with ``free``, it may not be the lane axis."""
        dim = whole(dim, "dim")
        if not 0 <= dim < len(self.shape) + extra:
            refuse(Rule.RANGE, f"shape {self.shape} has no axis {dim}", "count axes from 0")
        if free and dim == 0 and self.on_chip:
            way_out = "move data across lanes with nl.transpose or nl.broadcast_to, or take the view in HBM and load it"
            refuse(Rule.LANE_STRIDE, "the lane axis cannot be changed by a view", way_out)
        return dim

    def replace_axes(self, start: int, stop: int, shape: Shape, strides: Shape, shift: int = 0) -> "Layout":
        shape = self.shape[:start] + shape + self.shape[stop:]
        strides = self.strides[:start] + strides + self.strides[stop:]
        if len(shape) < 1 + self.on_chip:  # on chip a view keeps two axes, in HBM one
            shape, strides = (*shape, 1), (*strides, 1)
        return Layout(shape, strides, self.offset + shift, self.on_chip)

    def reshape_axes(self, start: int, stop: int, shape: Shape) -> "Layout":
        return self.replace_axes(start, stop, shape, restrided(self.shape[start:stop], self.strides[start:stop], shape))

    def slice(self, dim: int, start: int, end: int, step: int) -> "Layout":
        """An empty slice gives an axis of size 0."""
        size, stride = self.shape[dim], self.strides[dim]
        if step < 1:
            way_out = "reverse lanes with nkilib_ext.flip, and columns with a negative stride in .ap()"
            refuse(Rule.RANGE, f"a slice has the step {step}", way_out if step else "use a step of at least 1")
        if not 0 <= start <= end <= size:
            problem = f"slice {start}:{end}:{step} does not fit axis {dim} of shape {self.shape}"
            raise OutOfRange(problem, f"keep 0 <= start < end <= {size}; clip a tail with min()")
        count = (end - start + step - 1) // step
        if count <= 1:
            step = 1
        if step > 1 and dim == 0 and self.on_chip:
            refuse(Rule.LANE_STRIDE, f"a step of {step} across lanes", "gather the lanes with nkilib_ext.permute")
        return self.replace_axes(dim, dim + 1, (count,), (stride * step,), start * stride)

    def select(self, dim: int, index: int) -> "Layout":
        if not 0 <= index < self.shape[dim]:
            problem = f"index {index} is outside axis {dim} of shape {self.shape}"
            raise OutOfRange(problem, f"keep it below {self.shape[dim]}")
        if dim == 0 and self.on_chip:
            return self.slice(0, index, index + 1, 1)
        return self.replace_axes(dim, dim + 1, (), (), index * self.strides[dim])

    def subscript(self, key: tuple[Any, ...]) -> "Layout":
        key = without_ellipsis(key, self.shape)
        result = self
        for dim in range(len(key) - 1, -1, -1):  # from the back, so that a dropped axis renumbers nothing
            item, size = key[dim], self.shape[dim]
            if not isinstance(item, slice):
                result = result.select(dim, _position(item, size))
            elif item.start is not None or item.stop is not None or item.step is not None:
                start = 0 if item.start is None else _position(item.start, size)
                stop = size if item.stop is None else _position(item.stop, size)
                result = result.slice(dim, start, stop, 1 if item.step is None else whole(item.step, "a step"))
        return result

    def rescale(self, old_size: int, new_size: int) -> "Layout":
        """The same bytes as elements of another size."""
        if self.strides[-1] != 1 and self.shape[-1] != 1:
            problem = f"the last axis has stride {self.strides[-1]}, so it cannot be reinterpreted"
            refuse(Rule.LAYOUT, problem, "copy the view into a fresh tile first")
        counts = (self.offset, self.shape[-1], *self.strides[:-1])
        if any(count * old_size % new_size for count in counts):
            problem = (
                f"a view of {old_size}-byte elements with offset {self.offset}, shape {self.shape} and strides "
                f"{self.strides} is misaligned for {new_size}-byte elements"
            )
            refuse(Rule.ALIGNMENT, problem, f"slice and pad to multiples of {new_size // old_size} elements")
        offset, last, *outer = (count * old_size // new_size for count in counts)
        return Layout((*self.shape[:-1], last), (*outer, 1), offset, self.on_chip)


def without_ellipsis(key: tuple[Any, ...], shape: Shape) -> tuple[Any, ...]:
    """The same subscript, with item i for axis i."""
    for at, item in enumerate(key):
        if item is None:
            refuse(Rule.ARGUMENT, "None cannot add an axis", "use .expand_dim(axis)")
        if item is ...:
            key = key[:at] + (slice(None),) * (len(shape) - len(key) + 1) + key[at + 1 :]
            break
    if len(key) > len(shape):
        refuse(Rule.RANK, f"{len(key)} indices for shape {shape}", "give at most one for each axis")
    return key


def _position(value: object, size: int) -> int:
    position = value if type(value) is int else whole(value, "an index")
    return position + size if -size <= position < 0 else position
