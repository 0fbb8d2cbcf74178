"""``NkiTensor``: a strided view of a tensor's bytes, with NKI's view methods."""

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from ..dtypes import SIZE, checked_dtype
from ..errors import Rule, SimulationError, Site, describe, find_caller, not_modelled, refuse
from ..memory import Memory
from ..names import no_such_name
from ..run import ACTIVE, Core, Run, warn_or_refuse
from ..trace.events import Allocation, MemoryRegion
from . import display
from .layout import Layout, OutOfRange, RunTimeIndex, Shape, checked_shape, is_dense, reach, whole, wholes
from .lowerings import LOWERINGS
from .objects import NKIObject
from .python_values import NoPythonValue

AxisNames = tuple[str | tuple[str, ...], ...]
_PACKAGE = __name__.partition(".")[0] + "."


def is_quoted_in_an_error() -> bool:
    """For a ``__repr__``: whether this package is quoting a wrong argument, so that values would bury the message."""
    return bool(sys._getframe(2).f_globals.get("__name__", "").startswith(_PACKAGE))


class NkiTensor(NoPythonValue, NKIObject):
    """A tensor in SBUF, PSUM or HBM, or a view of one. On chip, axis 0 lies across the lanes."""

    __slots__ = ("_allocation", "_dtype", "_layout", "_memory", "_owner", "_shape")

    def __init__(self, layout: Layout, dtype: str, allocation: Allocation, memory: Memory, owner: Core | Run) -> None:
        self._layout = layout
        self._allocation = allocation
        self._memory = memory
        self._owner = owner
        self._dtype = dtype
        self._shape = layout.shape

    @property
    def shape(self) -> Shape:
        return self._shape

    @shape.setter
    def shape(self, _: Shape) -> None:
        refuse(Rule.ARGUMENT, "a tensor's shape cannot be assigned", "make a view: x = x.reshape(shape)")

    @property
    def dtype(self) -> str:
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: str) -> None:
        way_out = "write x = x.view(dtype) for the same bytes, or x = nl.copy(x, dtype=dtype) for the same values"
        if SIZE[checked_dtype(dtype)] != SIZE[self._dtype]:
            refuse(Rule.ARGUMENT, "a tensor cannot be assigned a dtype of another width", way_out)
        problem = "assigning a dtype reinterprets the bytes here, and AWS does not say what it does"
        warn_or_refuse(Rule.ARGUMENT, problem, way_out)
        self._dtype = dtype

    def _seen_as(self, layout: Layout, dtype: str | None = None) -> "NkiTensor":
        return NkiTensor(layout, dtype or self._dtype, self._allocation, self._memory, self._owner)

    def _cut_to(self, layout: Layout) -> "NkiTensor":
        if 0 in layout.shape:
            empty = OutOfRange(f"a view of shape {layout.shape} is empty", "skip the instruction when the size is 0")
            return BadView(self, empty, layout.shape)
        return self._seen_as(layout)

    @property
    def data(self) -> "NkiTensor":
        """The tensor itself, so that one spelling serves a tensor and a grid of tiles."""
        return self

    @property
    def _storage(self) -> object:
        """As in AWS's class: one object for all the views of a tensor."""
        return self._allocation

    @property
    def strides(self) -> Shape:
        return self._layout.strides

    @property
    def offset(self) -> int:
        return self._layout.offset

    @property
    def buffer(self) -> MemoryRegion:
        return self._allocation.buffer

    @property
    def name(self) -> str:
        return self._allocation.name

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _summary(self) -> str:
        return f"NkiTensor(shape={self.shape}, dtype={self.dtype}, buffer={self.buffer.value})"

    def _contents(self) -> display.Contents:
        return display.contents(self._layout, self.dtype, self._allocation, self._memory)

    def __repr__(self) -> str:
        if is_quoted_in_an_error():
            return self._summary()
        return f"{self._summary()}\n{display.as_text(self._contents(), self.dtype)}"

    def is_contiguous(self) -> bool:
        first = self._layout.on_chip
        return is_dense(self.shape[first:], self.strides[first:])

    def is_indirect(self) -> bool:
        return False

    def get_pattern(self) -> list[list[int]]:
        return [[stride, size] for stride, size in zip(self.strides, self.shape, strict=True)]

    def __getitem__(self, key: Any) -> "NkiTensor":
        key = key if isinstance(key, tuple) else (key,)
        for item in key:
            if isinstance(item, _AT_RUN_TIME):
                return _lowered("subscript_at", self, key)
        try:
            return self._cut_to(self._layout.subscript(key))
        except OutOfRange as fault:
            return BadView(self, fault)

    def __setitem__(self, key: Any, value: Any) -> None:
        LOWERINGS["assign"](self[key], value)

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> "NkiTensor":
        bounds = whole(start, "start"), whole(end, "end"), whole(step, "step")
        try:
            return self._cut_to(self._layout.slice(self._layout.axis(dim), *bounds))
        except OutOfRange as fault:
            return BadView(self, fault)

    def select(self, dim: int, index: "int | NkiTensor | RunTimeIndex") -> "NkiTensor":
        if isinstance(index, _AT_RUN_TIME):
            return _lowered("select_at", self, dim, index)
        try:
            return self._seen_as(self._layout.select(self._layout.axis(dim), whole(index, "index")))
        except OutOfRange as fault:
            return BadView(self, fault)

    def vector_select(self, dim: int, vector_offset: "NkiTensor") -> "NkiTensor":
        return _lowered("select_rows", self, dim, vector_offset)

    def indirect(self, index: "NkiTensor", num_elem: int | None = None) -> "NkiTensor":
        return _lowered("columns_at", self, index, num_elem)

    def permute(self, dims: Sequence[int]) -> "NkiTensor":
        dims = wholes(dims, "dims")
        if sorted(dims) != list(range(self.ndim)):
            refuse(Rule.ARGUMENT, f"{dims} is no permutation of the axes of {self.shape}", "name each axis once")
        if dims[0] != 0:
            self._layout.axis(0, free=True)
        shape, strides = tuple(self.shape[dim] for dim in dims), tuple(self.strides[dim] for dim in dims)
        return self._seen_as(self._layout.replace_axes(0, self.ndim, shape, strides))

    def _unit_axis(self, dim: int) -> int:
        dim = self._layout.axis(dim, free=True)
        if self.shape[dim] != 1:
            refuse(Rule.SIZE, f"axis {dim} of shape {self.shape} is not of size 1", "slice it to one element first")
        return dim

    def broadcast(self, dim: int, size: int) -> "NkiTensor":
        dim = self._unit_axis(dim)
        return self._seen_as(self._layout.replace_axes(dim, dim + 1, checked_shape((size,)), (0,)))

    def squeeze_dim(self, dim: int) -> "NkiTensor":
        return self._seen_as(self._layout.select(self._unit_axis(dim), 0))

    def expand_dim(self, dim: int) -> "NkiTensor":
        dim = self._layout.axis(dim, free=True, extra=1)
        stride = self.strides[dim] * self.shape[dim] if dim < self.ndim else 1
        return self._seen_as(self._layout.replace_axes(dim, dim, (1,), (stride,)))

    def reshape_dim(self, dim: int, shape: Sequence[int]) -> "NkiTensor":
        shape = wholes(shape, "shape")
        dim = self._layout.axis(dim, free=len(shape) > 1)
        known = max(1, math.prod(size for size in shape if size != -1))
        sizes = checked_shape([max(1, self.shape[dim] // known) if size == -1 else size for size in shape])
        return self if sizes == (self.shape[dim],) else self._seen_as(self._layout.reshape_axes(dim, dim + 1, sizes))

    def flatten_dims(self, start_dim: int, end_dim: int) -> "NkiTensor":
        start, stop = self._layout.axis(start_dim, free=True), self._layout.axis(end_dim) + 1
        if stop <= start:
            refuse(Rule.RANGE, f"end_dim {end_dim} lies before start_dim {start_dim}", "swap them")
        return self._seen_as(self._layout.reshape_axes(start, stop, (math.prod(self.shape[start:stop]),)))

    def reshape(self, shape: Sequence[int]) -> "NkiTensor":
        sizes = checked_shape(shape)
        if sizes[0] != self.shape[0]:
            self._layout.axis(0, free=True)
        first = int(self._layout.on_chip)
        return self._seen_as(self._layout.reshape_axes(first, self.ndim, sizes[first:]))

    def rearrange(
        self, src_pattern: AxisNames, dst_pattern: AxisNames, fixed_sizes: dict[str, int] | None = None
    ) -> "NkiTensor":
        sources, targets = ([(g,) if isinstance(g, str) else g for g in p] for p in (src_pattern, dst_pattern))
        names, order = ([name for group in groups for name in group] for groups in (sources, targets))
        if len(sources) != self.ndim or sorted(names) != sorted(order) or len(set(names)) != len(names):
            problem = f"{src_pattern} -> {dst_pattern} does not describe shape {self.shape}"
            refuse(Rule.ARGUMENT, problem, "give one entry for each axis, and each name once on each side")
        result = self
        for dim in reversed(range(self.ndim)):
            result = result.reshape_dim(dim, [(fixed_sizes or {}).get(name, -1) for name in sources[dim]])
        result = result.permute([names.index(name) for name in order])
        for dim, group in enumerate(targets):
            if len(group) > 1:
                result = result.flatten_dims(dim, dim + len(group) - 1)
        return result

    def view(self, dtype: str) -> "NkiTensor":
        size = SIZE[checked_dtype(dtype)]
        self._check_tile_alignment(dtype)
        return self._seen_as(self._layout.rescale(SIZE[self.dtype], size), dtype)

    def reinterpret_cast(self, dtype: str) -> "NkiTensor":
        return self.view(dtype)

    def _check_tile_alignment(self, dtype: str) -> None:
        tile = self._allocation
        if self.dtype == "int64" and dtype != "int64":
            not_modelled("a view of int64 as another dtype", "keep the two halves in a tensor of int32")
        if tile.on_chip and (tile.first_byte % SIZE[dtype] or tile.lane_bytes % SIZE[dtype]):
            problem = f"a tile of {tile.lane_bytes} bytes a lane at byte {tile.first_byte} is misaligned for {dtype}"
            refuse(Rule.ALIGNMENT, problem, f"place and pad the tile to multiples of {SIZE[dtype]} bytes")

    def ap(
        self,
        pattern: Sequence[Sequence[int]],
        offset: int | None = None,
        scalar_offset: "NkiTensor | RunTimeIndex | None" = None,
        vector_offset: "NkiTensor | None" = None,
        indirect_dim: int = 0,
        dtype: str | None = None,
    ) -> "NkiTensor":
        dtype = self.dtype if dtype is None else checked_dtype(dtype)
        self._check_tile_alignment(dtype)
        if not isinstance(pattern, Sequence) or not all(
            isinstance(pair, Sequence) and len(pair) == 2 for pair in pattern
        ):
            refuse(Rule.ARGUMENT, f"{pattern!r} is no access pattern", "write it as [[stride, count], ...]")
        if any(isinstance(each, RunTimeIndex) for pair in pattern for each in pair):
            not_modelled("a run-time stride or count in a pattern", "loop with nl.fori_loop over pieces of one size")
        counts = tuple(whole(count, "a count") for _, count in pattern)
        if 0 in counts:
            return self._cut_to(self._layout._replace(shape=counts))
        shape = checked_shape(counts)
        strides = tuple(whole(stride, "a stride") for stride, _ in pattern)
        layout = self._in_storage(shape, strides, offset, dtype).replace_axes(0, 0, (), ())
        view = self._seen_as(layout, dtype)
        try:
            if scalar_offset is not None or vector_offset is not None:
                offsets = {"scalar_offset": scalar_offset, "vector_offset": vector_offset}
                return _lowered("pattern_at", self, view, indirect_dim=indirect_dim, **offsets)
            self._check_inside(layout, self._allocation.lane_bytes // SIZE[dtype])
        except OutOfRange as fault:
            return BadView(view, fault, layout.shape)
        return view

    def _in_storage(self, shape: Shape, strides: Shape, offset: int | None, dtype: str) -> Layout:
        """Where a pattern of ``.ap`` lies in the whole tensor. Its offset adds to the view's, as in AWS's kernels."""
        on_chip, size = self._layout.on_chip, SIZE[dtype]
        start, rest = divmod(self.offset * SIZE[self.dtype], size)
        if rest:
            refuse(Rule.ALIGNMENT, f"offset {self.offset} is misaligned for {dtype}", "start on a whole element")
        given, lane_size = 0 if offset is None else whole(offset, "offset"), self._allocation.lane_bytes // size
        own_bytes = math.prod(self.shape[1:]) * SIZE[self.dtype]
        if on_chip and strides[0] != lane_size and strides[0] * size == own_bytes and self.is_contiguous():
            # AWS's library takes a run of columns for a tile of that width, and counts the offset within it.
            lane, column = divmod(given, strides[0])
            low, high = reach(shape[1:], strides[1:])
            if column + low >= 0 and column + high < strides[0]:
                problem = f"the pattern steps {strides[0]} elements across lanes, the width of a view, not of its tile"
                warn_or_refuse(
                    Rule.LANE_STRIDE, problem, f"call .ap() on the whole tile, and make the first stride {lane_size}"
                )
                return Layout(shape, (lane_size, *strides[1:]), start + lane * lane_size + column, on_chip)
        return Layout(shape, strides, start + given, on_chip)

    def _check_inside(self, layout: Layout, lane_size: int) -> None:
        lane, column = divmod(layout.offset, lane_size)
        lanes, first = (layout.shape[0], 1) if layout.on_chip else (1, 0)
        if layout.on_chip and layout.strides[0] != lane_size:
            problem = f"the pattern steps {layout.strides[0]} elements across lanes, in a tile of {lane_size} a lane"
            refuse(Rule.LANE_STRIDE, problem, f"make the first stride {lane_size}")
        low, high = reach(layout.shape[first:], layout.strides[first:])
        if lane < 0 or lane + lanes > self._allocation.lanes or column + low < 0 or column + high >= lane_size:
            problem = f"strides {layout.strides} and counts {layout.shape} at offset {layout.offset} leave the tensor"
            raise OutOfRange(problem, "lower the counts or the offset")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            no_such_name("NkiTensor", name, dir(NkiTensor))


_AT_RUN_TIME = (NkiTensor, RunTimeIndex)


def _lowered(name: str, *args: object, **kwargs: object) -> NkiTensor:
    """A view with a run-time index, from one of the files that build on this one."""
    view: NkiTensor = LOWERINGS[name](*args, **kwargs)
    return view


class BadView(NkiTensor):
    """A view that is empty or leaves its tensor. AWS's kernels make and drop such views, so only a use is an error.

    It has no layout and no memory, so whatever reaches for either ends in ``__getattr__``. It has a shape only where
    that is beyond doubt: AWS does not say whether a slice past the end is clipped.
    """

    __slots__ = ("_fault", "_site")
    _fault: OutOfRange
    _site: Site

    def __init__(self, source: NkiTensor, fault: OutOfRange, shape: Shape | None = None) -> None:
        self._allocation, self._owner, self._dtype = source._allocation, source._owner, source.dtype
        if shape is not None:
            self._shape = shape
        if isinstance(source, BadView):
            self._fault, self._site = source._fault, source._site
            return
        core = ACTIVE.get()
        if core is None or core.run.hostile:
            refuse(Rule.RANGE, fault.problem, fault.way_out)
        self._fault, self._site = fault, find_caller().site
        core.run.deferred.bad_views.setdefault(self._site, fault.problem)

    def __repr__(self) -> str:
        return f"NkiTensor({self._fault.problem}, at {self._site})"

    def _refuse_use(self) -> NoReturn:
        user = find_caller().site
        problem = self._fault.problem + ("" if user == self._site else f", and the view is used at {user}")
        raise SimulationError(describe(Rule.RANGE, problem, self._fault.way_out, self._site))

    def _still_bad(self, *args: Any, **kwargs: Any) -> "NkiTensor":
        return BadView(self, self._fault)

    __getitem__ = slice = select = permute = broadcast = squeeze_dim = expand_dim = _still_bad
    vector_select = indirect = reshape_dim = flatten_dims = reshape = rearrange = view = ap = _still_bad

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name not in NkiTensor.__slots__:
                super().__getattr__(name)
            self._refuse_use()
