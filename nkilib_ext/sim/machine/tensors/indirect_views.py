"""Views whose place in their tensor is known only when the kernel runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from ..dtypes import SIZE
from ..errors import Rule, SimulationError, refuse, warn
from ..regions import MemoryRegion
from . import display
from .layout import Layout, RunTimeIndex, Window, reach, whole, without_ellipsis
from .lowerings import LOWERINGS, lowering
from .tensor import BadView, NkiTensor, is_quoted_in_an_error

INDEX_DTYPES = ("int32", "uint32")


class Indirection(NamedTuple):
    """Each index moves the view by so many steps. It is read by the instruction that uses the view."""

    indices: NkiTensor
    role: str  # what errors call it
    step_bytes: int
    by_row: bool = False  # there is an index for each place on axis 0, rather than one for the whole view
    last: int | None = None  # the highest index that stays inside its axis; `.ap()` is bounded only by the tensor


class IndirectView(NkiTensor):
    """A strided view, as it would be for the index 0, and the indirection that moves it.

    It has no layout of its own, so that nothing can mistake it for a strided view: see ``__getattr__``.
    """

    __slots__ = ("_indirection", "_unmoved")

    def __init__(self, unmoved: NkiTensor, indirection: Indirection) -> None:
        self._allocation, self._memory, self._owner = unmoved._allocation, unmoved._memory, unmoved._owner
        self._dtype, self._shape = unmoved.dtype, unmoved.shape
        self._unmoved = unmoved
        self._indirection = indirection

    @property
    def strides(self) -> tuple[int, ...]:
        return self._unmoved.strides

    @property
    def offset(self) -> int:
        return self._unmoved.offset

    def is_indirect(self) -> bool:
        return True

    def is_contiguous(self) -> bool:
        return not self._indirection.by_row and self._unmoved.is_contiguous()

    def _contents(self) -> display.Contents:
        contents: display.Contents = LOWERINGS["contents_at"](self)
        return contents

    def __repr__(self) -> str:
        summary = f"{self._summary()}, at a run-time {self._indirection.role}"
        if is_quoted_in_an_error():
            return summary
        try:
            return f"{summary}\n{display.as_text(self._contents(), self.dtype)}"
        except SimulationError:  # the index is unwritten, or the run is over
            return summary

    def _moved(self, view: NkiTensor) -> NkiTensor:
        """Carry the indirection over to a view of the unmoved view."""
        if isinstance(view, BadView):
            return view
        if isinstance(view, IndirectView):
            refuse(Rule.LAYOUT, "a view takes one run-time index", "compute one index for a flattened tensor")
        if self._indirection.by_row and _first_axis(view) != _first_axis(self._unmoved):
            refuse(Rule.LAYOUT, "the axis that a vector_offset indexes cannot be changed", "slice the indices instead")
        if self._indirection.by_row and self._indirection.last is not None and view.dtype != self.dtype:
            problem = "AWS lists another dtype for the result of vector_select as not yet supported"
            warn(Rule.DTYPE, problem, "gather into a tile, and take the view of that")
        return IndirectView(view, _aligned(self._indirection, view))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name == "_layout":
                refuse(Rule.LAYOUT, "a view with a run-time index cannot be used here", "copy it into a tile first")
            super().__getattr__(name)


def _composing(method: Callable[..., NkiTensor]) -> Callable[..., NkiTensor]:
    def view(self: IndirectView, *args: Any, **kwargs: Any) -> NkiTensor:
        return self._moved(method(self._unmoved, *args, **kwargs))

    return view


_VIEW_METHODS = """__getitem__ slice select vector_select permute broadcast squeeze_dim expand_dim reshape_dim
    flatten_dims reshape rearrange view"""
for _name in _VIEW_METHODS.split():
    setattr(IndirectView, _name, _composing(getattr(NkiTensor, _name)))


def _first_axis(view: NkiTensor) -> tuple[int, int]:
    return view.shape[0], view.strides[0] * SIZE[view.dtype]


def _aligned(indirection: Indirection, view: NkiTensor) -> Indirection:
    if indirection.step_bytes % SIZE[view.dtype]:
        problem = f"a run-time step of {indirection.step_bytes} bytes is misaligned for {view.dtype}"
        refuse(Rule.ALIGNMENT, problem, "index an axis whose stride is a whole number of those elements")
    return indirection


def _index_tile(index: object, role: str) -> NkiTensor:
    if not isinstance(index, NkiTensor):
        way_out = "pass a tile or a run-time scalar; an offset known at trace time goes in offset="
        refuse(Rule.ARGUMENT, f"{role} is {index!r}", way_out)
    if index.buffer is not MemoryRegion.sbuf:
        refuse(Rule.BUFFER, f"{role} is in {index.buffer.name}, but must be in SBUF", "copy the indices to SBUF first")
    if index.dtype not in INDEX_DTYPES:
        refuse(Rule.DTYPE, f"{role} is {index.dtype}", "use int32 or uint32")
    if index.is_indirect():
        refuse(Rule.LAYOUT, f"{role} itself has a run-time index", "copy it into a tile first")
    return index


def _one_index(tensor: NkiTensor, dim: int, index: object, role: str, last: int | None) -> Indirection:
    return single_index(tensor, tensor.strides[dim], index, role, last, across_lanes=dim == 0)


def single_index(
    tensor: NkiTensor, step: int, index: object, role: str, last: int | None, *, across_lanes: bool
) -> Indirection:
    """An index that moves a whole view by ``step`` elements. ``across_lanes`` matters only on chip."""
    on_chip = tensor._layout.on_chip
    if on_chip and across_lanes:
        way_out = "index a free axis, or choose lanes with nkilib_ext.gather"
        refuse(Rule.LANE_STRIDE, "a run-time index cannot choose lanes (axis 0 of a tile)", way_out)
    tile = index._as_offset(on_chip) if isinstance(index, RunTimeIndex) else _index_tile(index, role)
    if tile.size != 1:
        way_out = "pass a (1, 1) tile; to gather rows of a tensor in HBM, use .vector_select(0, indices)"
        refuse(Rule.SIZE, f"{role} has shape {tile.shape}, but must be one element", way_out)
    return Indirection(tile, role, step * SIZE[tensor.dtype], last=last)


def row_indices(tensor: NkiTensor, dim: int, index: object, last: int | None) -> Indirection:
    if tensor._layout.on_chip:
        way_out = "store the tile to HBM and gather from there, or use nkilib_ext.gather"
        refuse(Rule.BUFFER, "a vector_offset indexes only a tensor in HBM", way_out)
    if dim != 0:
        refuse(Rule.ARGUMENT, f"a vector_offset indexes only axis 0, not {dim}", "reshape the tensor to put it first")
    tile = _index_tile(index, "vector_offset")
    if sum(size > 1 for size in tile.shape[1:]) > 1:
        refuse(Rule.RANK, f"vector_offset has shape {tile.shape}", "pass a tile of shape (P, 1)")
    return Indirection(tile, "vector_offset", tensor.strides[0] * SIZE[tensor.dtype], by_row=True, last=last)


@lowering
def select_at(tensor: NkiTensor, dim: int, index: object) -> NkiTensor:
    """``tensor.select(dim, index)``, or for a window of ``nl.ds`` a slice, at a run-time index."""
    layout = tensor._layout
    dim = layout.axis(dim)
    if isinstance(index, Window):
        indirection = _one_index(tensor, dim, index.start, "start", tensor.shape[dim] - index.size)
        unmoved = tensor.slice(dim, 0, index.size)
    else:
        indirection = _one_index(tensor, dim, index, "index", tensor.shape[dim] - 1)
        unmoved = tensor.select(dim, 0)
    return unmoved if isinstance(unmoved, BadView) else IndirectView(unmoved, indirection)


@lowering
def subscript_at(tensor: NkiTensor, key: tuple[Any, ...]) -> NkiTensor:
    """``tensor[key]``, where an item of the key is a run-time index."""
    key = without_ellipsis(key, tensor.shape)
    dim = next(dim for dim, item in enumerate(key) if isinstance(item, NkiTensor | RunTimeIndex))
    kept = (slice(None),) if isinstance(key[dim], Window) else ()
    return select_at(tensor, dim, key[dim])[(*key[:dim], *kept, *key[dim + 1 :])]


@lowering
def select_rows(tensor: NkiTensor, dim: int, index: object) -> NkiTensor:
    """``tensor.vector_select``."""
    indirection = row_indices(tensor, whole(dim, "dim"), index, last=tensor.shape[0] - 1)
    layout = tensor._layout._replace(shape=(indirection.indices.shape[0], *tensor.shape[1:]))
    return IndirectView(tensor._seen_as(layout), indirection)


@lowering
def pattern_at(
    tensor: NkiTensor, pattern: NkiTensor, *, scalar_offset: object, vector_offset: object, indirect_dim: object
) -> NkiTensor:
    """``tensor.ap`` with a run-time offset. ``pattern`` is the view without it."""
    if scalar_offset is not None and vector_offset is not None:
        refuse(Rule.ARGUMENT, "scalar_offset and vector_offset are both given", "add the one to the other's indices")
    dim, layout = tensor._layout.axis(indirect_dim), pattern._layout
    if vector_offset is None:
        indirection = _one_index(tensor, dim, scalar_offset, "scalar_offset", last=None)
    else:
        indirection = row_indices(tensor, dim, vector_offset, last=None)
        if layout.shape[0] > indirection.indices.size:
            problem = f"the pattern has {layout.shape[0]} rows, but vector_offset has shape {indirection.indices.shape}"
            refuse(Rule.SIZE, problem, "give one index for each row")
        # AWS ignores the pattern's first stride, and takes the tensor's.
        layout = layout._replace(strides=(indirection.step_bytes // SIZE[pattern.dtype], *layout.strides[1:]))
    # Only the index can tell whether the view is inside, but it must be inside for some index.
    first = int(layout.on_chip or indirection.by_row)
    low, _ = reach(layout.shape[first:], layout.strides[first:])
    lane_size = tensor._allocation.lane_bytes // SIZE[pattern.dtype]
    lane_start = layout.offset - layout.offset % lane_size if layout.on_chip else 0
    one_row = (1, *layout.shape[1:]) if indirection.by_row else layout.shape
    tensor._check_inside(Layout(one_row, layout.strides, lane_start - low, layout.on_chip), lane_size)
    return IndirectView(pattern._seen_as(layout), _aligned(indirection, pattern))
