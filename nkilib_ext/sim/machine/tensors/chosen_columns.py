"""``tile.indirect(index)``: the columns of a tile that a list of offsets chooses, to be gathered or scattered.

Since we found no figure, it is priced as a strided access of ``num_elem`` elements that waits for the whole tile.
"""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ....chips import GROUP
from ..dtypes import SIZE, UNSIGNED_OF_SIZE, Array
from ..errors import Rule, find_caller, not_modelled, refuse
from ..memory import CLEAN
from ..regions import Columns, MemoryRegion
from .display import Contents
from .layout import whole
from .lowerings import lowering
from .operand import Marks, Operand
from .tensor import NkiTensor, is_quoted_in_an_error

_COPY_FIRST = "copy it into a tile with nisa.tensor_copy first"


class ColumnsView(NkiTensor):
    """It has no layout, so that nothing can mistake it for a strided view: see ``__getattr__``."""

    __slots__ = ("_index", "_table")

    def __init__(self, table: NkiTensor, index: NkiTensor, count: int) -> None:
        self._allocation, self._memory, self._owner = table._allocation, table._memory, table._owner
        self._dtype, self._shape = table.dtype, (table.shape[0], count)
        self._table, self._index = table, index

    def is_indirect(self) -> bool:
        return True

    def is_contiguous(self) -> bool:
        return False

    def _contents(self) -> Contents:
        operand = ColumnsOperand("the view", self, GROUP)
        return Contents(operand.array, (operand.defined() * np.uint8(CLEAN))[:, :, None])

    def __repr__(self) -> str:
        summary = f"{self._summary()}, at run-time offsets"
        return summary if is_quoted_in_an_error() else f"{summary} into {self._table!r}"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name == "_layout":
                refuse(Rule.LAYOUT, "a view from .indirect() cannot be used here", _COPY_FIRST)
            super().__getattr__(name)


@lowering
def columns_at(table: NkiTensor, index: object, num_elem: object) -> NkiTensor:
    """``table.indirect``."""
    if not isinstance(index, NkiTensor):
        refuse(Rule.ARGUMENT, f"index is {index!r}", "pass a tile of uint16 offsets")
    if table.is_indirect() or index.is_indirect():
        refuse(Rule.LAYOUT, "the tile or its index has a run-time index already", _COPY_FIRST)
    if not table._layout.on_chip:
        refuse(Rule.BUFFER, "only a tile has columns to choose", "gather rows of HBM with .vector_select(0, rows)")
    if index.buffer is not MemoryRegion.sbuf:
        refuse(Rule.BUFFER, f"index is in {index.buffer.name}, but must be in SBUF", "copy the offsets to SBUF first")
    if index.dtype != "uint16":
        refuse(Rule.DTYPE, f"index is {index.dtype}", "use uint16")
    if index.ndim != 2 or index.shape[0] != table.shape[0]:
        refuse(Rule.SIZE, f"index has shape {index.shape}", f"give it two axes, and the tile's {table.shape[0]} lanes")
    if not table.is_contiguous():  # an offset might count elements of the view, or of its storage
        not_modelled(".indirect() on a view with gaps", _COPY_FIRST)
    count = index.size if num_elem is None else whole(num_elem, "num_elem")
    if not 1 <= count <= index.size:
        refuse(Rule.RANGE, f"num_elem is {count}", "pass the number of offsets that each group of lanes holds")
    return ColumnsView(table, index, count)


class ColumnsOperand(Operand):
    """Chosen columns whose offsets have been read. ``array`` is a copy of them.

    Each ``group`` of neighbouring lanes has one list of offsets, which snakes down its own lanes of the index tile.
    """

    def __init__(self, role: str, view: ColumnsView, group: int) -> None:
        self.table = table = Operand(role, view._table)
        self.index = Operand(f"{role}'s index", view._index)
        self.role, self.shape, self.dtype, self.buffer = role, view.shape, table.dtype, table.buffer
        self.core, self.memory, self.lanes, self.count = table.core, table.memory, table.lanes, view.shape[1]
        self.through_float32 = False
        self._places = np.arange(self.lanes)[:, None], self._read_offsets(group)
        columns = Columns(table.region, self._places[1])
        self.region = table.region._replace(shape=(self.count,), strides=(0,), elements=self.count, columns=columns)
        self.array = table.values()[self._places]

    def _read_offsets(self, group: int) -> Array:
        """For each element, as (lanes, count), its column in the tile."""
        index = self.index
        if self.lanes % group:
            not_modelled(f".indirect() on {self.lanes} lanes", f"use whole groups of {group} lanes")
        if self.count > group * index.count:
            problem = f"{self} needs {self.count} offsets, but each group of {group} lanes holds {group * index.count}"
            refuse(Rule.SIZE, problem, f"pass num_elem={group * index.count}, or fewer")
        place_in_list = np.arange(self.lanes)[:, None] % group + group * np.arange(index.count)
        index.check_written(used=place_in_list < self.count)
        lists = index.values().reshape(-1, group, index.count).transpose(0, 2, 1).reshape(self.lanes // group, -1)
        offsets = np.repeat(lists[:, : self.count].astype(np.intp), group, axis=0)
        if offsets.max() >= self.table.count:
            problem = f"{index.role} holds {offsets.max()}, but the tile has {self.table.count} elements a lane"
            refuse(Rule.RANGE, problem, f"keep every offset below {self.table.count}")
        return offsets

    def _over(self, storage: Array, dtype: np.dtype[Any]) -> Array:
        return self.table.take(storage, dtype)[self._places]

    def _is_whole_memory(self) -> bool:
        return False

    def repeats(self) -> bool:
        return False  # `write` deals with repeated offsets

    def overlaps(self, other: Operand) -> bool:
        """Whether the two have a byte in common, other than by being the same distinct elements in the same order."""
        if other.memory is not self.memory:
            return False
        if isinstance(other, ColumnsOperand) and self.table.region[1:] == other.table.region[1:]:
            distinct = np.diff(np.sort(self._places[1]), axis=1).all()
            if distinct and np.array_equal(self._places[1], other._places[1]):
                return False
        chosen = np.zeros((self.lanes, self.table.count), UNSIGNED_OF_SIZE[SIZE[self.dtype]])
        chosen[self._places] = np.iinfo(chosen.dtype).max
        touched = np.zeros_like(self.memory.data)
        self.table.put(touched, chosen)
        return bool(other.take(touched, UNSIGNED_OF_SIZE[SIZE[other.dtype]]).any())

    def write(self, values: Array, marks: Marks, where: Array | None = None) -> None:
        size, stored = SIZE[self.dtype], self.mask_of(where)
        places = np.nonzero(stored)[0], self._places[1][stored]
        bits = np.broadcast_to(values.reshape(-1, self.count) if values.size > 1 else values, self.shape)[stored]
        bits = bits.view(UNSIGNED_OF_SIZE[size])
        all_bits = np.zeros((self.lanes, self.table.count), bits.dtype)
        all_bits[places] = bits
        all_marks = self._in_table(marks, stored)
        lost = all_bits[places] != bits
        if lost.any():  # we found no word on which of several writes to one element wins
            event = f"left undefined by {find_caller().nki_function}, whose repeated offsets brought different values"
            all_marks[places[0][lost], places[1][lost]] = self.core.run.origins.mark_for(event)
        chosen = np.zeros(all_bits.shape, np.bool_)
        chosen[places] = True
        self.table.write(all_bits.view(self.array.dtype), all_marks, chosen)
        self.array = self.table.values()[self._places]

    def taint(self, marks: Array) -> None:
        self.table.taint(self._in_table(marks, self.mask_of(None)))

    def _in_table(self, marks: Marks, stored: Array) -> Array:
        """Marks for the whole tile: those of the stored elements in their places, and clean ones elsewhere."""
        size = SIZE[self.dtype]
        spread = np.full((self.lanes, self.table.count, size), CLEAN, np.uint8)
        if marks is not None:
            places = np.nonzero(stored)[0], self._places[1][stored]
            np.minimum.at(spread, places, np.broadcast_to(marks, (*self.shape, size))[stored])
        return spread
