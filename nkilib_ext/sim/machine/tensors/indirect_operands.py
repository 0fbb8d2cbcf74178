"""Operands with a run-time address. One index gives a strided access again; an index for each row, an indexed one."""

from typing import Any, NoReturn

import numpy as np

from ..dtypes import SIZE, UNSIGNED_OF_SIZE, Array
from ..errors import Rule, find_caller, refuse
from ..memory import CLEAN
from ..regions import SKIPPED
from .display import Contents
from .indirect_views import IndirectView
from .layout import reach
from .lowerings import lowering
from .operand import Marks, Operand


class IndirectOperand(Operand):
    """An operand whose indices have been read. Those that are out of range have not yet been refused or skipped."""

    index: Operand
    indices: Array  # int64, one for each row; a view with one index counts as one row
    inside: Array  # for each index, whether its row is in range

    def _locate(self, role: str, view: IndirectView) -> tuple[Array, int]:
        """Read the indices. Returns each row's first element, and one for which a row would be in range."""
        self._indirection = indirection = view._indirection
        layout, size = view._unmoved._layout, SIZE[view.dtype]
        self.index = index = Operand(f"{role}'s {indirection.role}", indirection.indices)
        rows = layout.shape[0] if indirection.by_row else 1
        index.check_written(used=rows > np.arange(index.lanes * index.count).reshape(index.count, -1).T)
        self.indices = indices = index.values().T.ravel()[:rows].astype(np.int64)

        lane_size = view._allocation.lane_bytes // size
        lane_start = layout.offset - layout.offset % lane_size if layout.on_chip else 0
        first = int(layout.on_chip or indirection.by_row)
        low, high = reach(layout.shape[first:], layout.strides[first:])
        step = indirection.step_bytes // size
        far = (abs(layout.offset) + lane_size + high - low) // max(1, abs(step)) + 1  # clipped there, none overflows
        columns = layout.offset - lane_start + np.clip(indices, -far, far) * step
        self.inside = (columns + low >= 0) & (columns + high < lane_size)
        self._touches = (columns + high >= 0) & (columns + low < lane_size)
        if indirection.by_row:  # kernels mark a row to be skipped with -1, whatever their offset
            self.inside &= indices >= 0
            self._touches &= indices >= 0
        if indirection.last is not None:
            self.inside &= (indices >= 0) & (indices <= indirection.last)
        return lane_start + columns, lane_start - low

    def check_inside(self, way_out: str = "keep the index in range") -> None:
        if not self.inside.all():
            self._refuse_index(int(self.inside.argmin()), "", way_out)

    def check_skippable(self) -> None:
        """AWS says that a transfer outside the tensor is skipped, but not what becomes of one partly inside."""
        unclear = self._touches & ~self.inside
        if unclear.any():
            doubt = ", yet not wholly outside the tensor, so oob_mode.skip may not skip it"
            self._refuse_index(
                int(unclear.argmax()), doubt, "to skip it, use an index past the end of the whole tensor"
            )

    def _refuse_index(self, row: int, remark: str, way_out: str) -> NoReturn:
        last = self._indirection.last
        place = f" at [{row % self.index.lanes}, {row // self.index.lanes}]" if self._indirection.by_row else ""
        fault = f"takes {self} out of {self.region.allocation}" if last is None else f"is outside 0 to {last}"
        refuse(Rule.RANGE, f"{self.index.role} holds {self.indices[row]}{place}, which {fault}{remark}", way_out)


class ShiftedOperand(IndirectOperand):
    """A strided operand at one run-time index. If that is out of range, it lies at a place that is never accessed."""

    def __init__(self, role: str, view: IndirectView) -> None:
        starts, stand_in = self._locate(role, view)
        unmoved = view._unmoved
        offset = int(starts[0]) if self.inside[0] else stand_in
        super().__init__(role, unmoved._seen_as(unmoved._layout._replace(offset=offset)))

    def take(self, storage: Array, dtype: np.dtype[Any]) -> Array:
        return super().take(storage, dtype) if self.inside[0] else np.zeros((self.lanes, self.count), dtype)

    def put(self, storage: Array, values: Array) -> None:
        if self.inside[0]:
            super().put(storage, values)


class IndexedOperand(IndirectOperand):
    """Rows of a tensor in HBM that each start where an index says. ``array`` is a copy of them."""

    def __init__(self, role: str, view: IndirectView) -> None:
        starts, stand_in = self._locate(role, view)
        layout, size = view._unmoved._layout, SIZE[view.dtype]
        self._lowest = stand_in
        self._rows = np.where(self.inside, starts - stand_in, 0)  # as indices into `_every_row`
        in_one_place = layout._replace(offset=stand_in, strides=(0, *layout.strides[1:]))
        super().__init__(role, view._unmoved._seen_as(in_one_place))
        self.region = self.region._replace(starts=tuple(np.where(self.inside, starts * size, SKIPPED).tolist()))

    def _every_row(self, storage: Array, dtype: np.dtype[Any]) -> Array:
        """A view of the row that starts at each element of the tensor, so that NumPy can index rows of any pattern."""
        shape, strides, size = self.region.shape[1:], self.region.strides[1:], dtype.itemsize
        low, high = reach(shape, strides)
        return np.ndarray(((storage.size - high + low) // size, *shape), dtype, storage, -low, (size, *strides))

    def _over(self, storage: Array, dtype: np.dtype[Any]) -> Array:
        rows: Array = self._every_row(storage, dtype)[self._rows]
        rows[~self.inside] = np.iinfo(dtype).max if storage is self.memory.marks else 0  # a skipped row is not read
        return rows[None]

    def put(self, storage: Array, values: Array) -> None:
        self._every_row(storage, values.dtype)[self._rows[self.inside]] = values.reshape(self.shape)[self.inside]

    def _is_whole_memory(self) -> bool:
        return False

    def repeats(self) -> bool:
        return False  # `write` deals with repeated indices

    def places(self) -> Array:
        """The number in the tensor of each element, as (rows, elements), for the rows that are not skipped."""
        size, axes = SIZE[self.dtype], zip(self.region.shape[1:], self.region.strides[1:], strict=True)
        within_a_row = np.ravel(sum(np.ix_(*(stride // size * np.arange(count) for count, stride in axes))))
        return np.asarray(self._lowest + self._rows[self.inside, None] + within_a_row)

    def may_collide(self) -> bool:
        """False if no two elements can be the same one. This is much quicker than comparing their places."""
        shape, strides = self.region.shape[1:], self.region.strides[1:]
        low, high = reach(shape, strides)
        gaps = np.diff(np.sort(self._rows[self.inside])) * SIZE[self.dtype]
        return bool((gaps <= high - low).any()) or self._repeats(shape, strides)

    def write(self, values: Array, marks: Marks, where: Array | None = None) -> None:
        """``where`` leaves out the skipped rows; if it leaves out others, the other side was skipped as a whole."""
        if where is not None and not where.any():
            return
        memory, size, inside = self.memory, SIZE[self.dtype], self.inside
        word, rows = UNSIGNED_OF_SIZE[size], self._rows[inside]
        bits = values.view(word).reshape(self.shape)[inside]
        self._every_row(memory.data, word)[rows] = bits
        self.array = self._over(memory.data, self.array.dtype)
        memory.written = True
        if marks is not None:
            marks = np.ascontiguousarray(np.broadcast_to(marks, (1, self.count, size))).reshape(len(inside), -1)[inside]
            self.core.run.origins.note_store(self.region.allocation, marks)
            self._every_row(memory.all_marks(), word)[rows] = marks.view(word).reshape(bits.shape)
        elif not memory.clean:
            self._every_row(memory.all_marks(), word)[rows] = np.iinfo(word).max
        if self.may_collide():
            self._taint_collisions(bits.ravel(), marks)

    def _taint_collisions(self, bits: Array, marks: Marks) -> None:
        """AWS does not say which of several writes to one element wins. Unless they agree, it is undefined."""
        size, places, origins = SIZE[self.dtype], self.places().ravel(), self.core.run.origins
        lost = self.memory.data.view(bits.dtype)[places] != bits
        if lost.any():
            writer = find_caller().library_function or find_caller().nki_function
            mark = origins.mark_for(f"left undefined by {writer}, whose repeated indices brought different values")
            self.memory.all_marks().reshape(-1, size)[places[lost]] = mark
            origins.note_store(self.region.allocation, np.array([mark]))
        if marks is not None:
            marks = marks.reshape(-1, size)
            undefined = marks.min(axis=1) != CLEAN
            np.minimum.at(self.memory.all_marks().reshape(-1, size), places[undefined], marks[undefined])


def indirect_operand(role: str, view: IndirectView) -> IndirectOperand:
    return IndexedOperand(role, view) if view._indirection.by_row else ShiftedOperand(role, view)


def shape_of(role: str, tensor: object) -> tuple[int, ...]:
    """The shape of an argument, which must be a tensor that this core can use. No index is read."""
    return tensor.shape if isinstance(tensor, IndirectView) else Operand(role, tensor).shape


@lowering
def contents_at(view: IndirectView) -> Contents:
    """What a view shows for the indices of this moment. Rows that are out of range count as undefined."""
    operand = indirect_operand("the view", view)
    defined = operand.defined().reshape(len(operand.inside), -1) & operand.inside[:, None]
    return Contents(operand.array.reshape(view.shape), (defined * np.uint8(CLEAN)).reshape(*view.shape, 1))


def share_bytes(first: Operand, second: Operand) -> bool:
    """Whether two operands access a byte in common."""
    return first.memory is second.memory and any(
        np.shares_memory(one, other) for one in _accessed(first) for other in _accessed(second)
    )


def _accessed(operand: Operand) -> list[Array]:
    """Views of the storage that an operand accesses."""
    if isinstance(operand, IndexedOperand):
        every_row = operand._every_row(operand.memory.data, operand.array.dtype)
        return [every_row[row : row + 1] for row in operand._rows[operand.inside]]
    return [] if isinstance(operand, IndirectOperand) and not operand.inside[0] else [operand.array]
