"""A tensor as one instruction sees it: its elements lane by lane, and the marks that travel with them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .dtypes import SIZE, STORAGE, UNSIGNED_OF_SIZE, Array, cast, to_float32
from .errors import Rule, find_caller, refuse
from .events import Event, MemoryRegion, Region
from .layout import is_dense
from .memory import CLEAN, UNWRITTEN
from .run import current
from .tensor import NkiTensor

# None if all is clean. Else (lanes, elements, bytes), where any axis may have size 1 and then holds for all of it.
Marks = Array | None
BY_NOTHING, BY_MATMUL, BY_OTHER = 0, 1, 2  # what last wrote a byte of PSUM


class Operand:
    __slots__ = ("_geometry", "array", "buffer", "core", "count", "dtype", "lanes", "memory", "region", "role", "shape")

    def __init__(self, role: str, tensor: object) -> None:
        if not isinstance(tensor, NkiTensor):
            problem = f"{role} must be a tensor, got {type(tensor).__name__}"
            refuse(Rule.ARGUMENT, problem, "pass arrays in as kernel arguments, and make tiles with nl.ndarray")
        self.core = core = current()
        if tensor._owner is not core and tensor._owner is not core.run:
            refuse(Rule.LAUNCH, f"{role} belongs to another run or program", "allocate it inside this kernel")
        allocation, (shape, strides, offset, on_chip) = tensor._allocation, tensor._layout
        self.role, self.shape, self.dtype, self.buffer = role, shape, tensor.dtype, allocation.buffer
        self.memory = memory = tensor._memory
        size = SIZE[self.dtype]
        lane, byte = divmod(offset * size, allocation.lane_bytes)
        self.lanes = shape[0] if on_chip else 1
        shape, strides = shape[on_chip:], tuple([stride * size for stride in strides[on_chip:]])
        self.count = math.prod(shape)
        start_lane, byte = allocation.first_lane + lane, allocation.first_byte + byte
        self.region = Region(role, allocation, self.dtype, start_lane, self.lanes, byte, shape, strides, self.count)
        start = (start_lane if allocation.placed else lane) * memory.pitch + byte
        self._geometry = (self.lanes, *shape), start, (memory.pitch, *strides)
        self.array = self._over(memory.data, STORAGE[self.dtype])

    def __str__(self) -> str:
        return f"{self.role} {self.shape}"

    def _over(self, storage: Array, dtype: np.dtype[Any]) -> Array:
        shape, start, strides = self._geometry
        return np.ndarray(shape, dtype, storage, start, strides)

    def _is_whole_memory(self) -> bool:
        size = SIZE[self.dtype]
        if self.lanes * self.count * size != self.memory.data.size:
            return False
        return is_dense(self.region.shape, self.region.strides, size)

    def values(self) -> Array:
        """The elements as (lanes, count). Not to be written: it may be a copy."""
        return self.array.reshape(self.lanes, self.count)

    def floats(self) -> Array:
        return to_float32(self.values())

    def bits(self) -> Array:
        return self.values().view(UNSIGNED_OF_SIZE[SIZE[self.dtype]])

    def byte_marks(self) -> Array:
        """A writable view of the marks, with the operand's axes and one more for the bytes of an element."""
        shape, start, strides = self._geometry
        return np.ndarray((*shape, SIZE[self.dtype]), np.uint8, self.memory.all_marks(), start, (*strides, 1))

    def marks(self, lanes: Array | None = None) -> Marks:
        """Read the marks, of these lanes or of all. An unwritten byte takes this instruction as its origin."""
        memory, size = self.memory, SIZE[self.dtype]
        if memory.clean:
            return None
        words = self._over(memory.all_marks(), UNSIGNED_OF_SIZE[size])
        words = words if lanes is None else words[lanes]
        if words.min() == (1 << 8 * size) - 1:
            if lanes is None and self._is_whole_memory():
                memory.mark_all_clean()
            return None
        marks = words.copy().reshape(-1, self.count, 1).view(np.uint8)
        if not marks.all():
            tile = self.region.allocation
            name = f"{tile.name!r}, " if tile.name else ""
            event = f"first read by {find_caller().nki_function} as {self.role} ({name}allocated at {tile.site})"
            marks[marks == UNWRITTEN] = self.core.run.mark_for(event)
        return marks

    def element_marks(self) -> Marks:
        """One mark an element: arithmetic spoils all of a result, whichever of its bytes was undefined."""
        marks = self.marks()
        if marks is None:
            return None
        lowest = marks[:, :, :1]
        for byte in range(1, marks.shape[2]):  # several times faster than a minimum along so short an axis
            lowest = np.minimum(lowest, marks[:, :, byte : byte + 1])
        return lowest

    def lane_marks(self) -> Marks:
        marks = self.marks()
        return None if marks is None else marks.reshape(self.lanes, 1, -1).min(axis=2, keepdims=True)

    def write(self, values: Array, marks: Marks, where: Any = ...) -> None:
        """Store values of the operand's own dtype. ``where`` picks lanes or elements; both arrays cover only those."""
        if values.size > 1 and (where is ... or where.ndim == 1):
            values = values.reshape(-1, *self.array.shape[1:])
        self.array[where] = values
        self.mark(marks, where)

    def write_cast(self, values: Array, marks: Marks) -> None:
        self.write(cast(values, self.dtype), marks)

    def mark(self, marks: Marks, where: Any = ...) -> None:
        """Note that ``array[where]`` has been written."""
        memory, size = self.memory, SIZE[self.dtype]
        memory.written = True
        if self.buffer is MemoryRegion.psum:
            self.writers()[where] = BY_OTHER
        if marks is not None:
            view = self.byte_marks()
            if where is ... or where.ndim == 1:
                lanes = self.lanes if where is ... else len(where)
                marks = np.broadcast_to(marks, (lanes, self.count, marks.shape[2]))
                marks = marks.reshape(lanes, *view.shape[1:-1], -1)
            view[where] = marks
        elif memory.clean:
            pass
        elif where is ... and self._is_whole_memory():
            memory.mark_all_clean()
        else:
            self._over(memory.all_marks(), UNSIGNED_OF_SIZE[size])[where] = (1 << 8 * size) - 1

    def writers(self) -> Array:
        """For each element of a PSUM operand, what last wrote it through this tile."""
        region, known = self.region, self.core.psum_writers
        tile = region.allocation
        if tile not in known:
            known[tile] = np.full(tile.lanes * tile.lane_bytes, BY_NOTHING, np.uint8)
        start = (region.start_lane - tile.first_lane) * tile.lane_bytes + region.start_byte - tile.first_byte
        return np.ndarray(self.array.shape, np.uint8, known[tile], start, (tile.lane_bytes, *region.strides))


def first_marks(marks: Iterable[Marks]) -> Marks:
    """The marks of a result that depends on several inputs."""
    result = None
    for each in marks:
        if each is not None:
            result = each if result is None else np.minimum(result, each)
    return result


def chosen_marks(condition: Array, on_true: Marks, on_false: Marks) -> Marks:
    """The marks of a select: the side not chosen spoils nothing."""
    if on_true is None and on_false is None:
        return None
    sides = [np.uint8(CLEAN) if marks is None else marks for marks in (on_true, on_false)]
    return np.where(condition[:, :, None], *sides)


def record(name: str, engine: str, outputs: list[Operand], inputs: list[Operand], **details: Any) -> None:
    core = outputs[0].core
    trace = core.run.trace
    if trace is not None:
        caller = find_caller()
        written, read = tuple([each.region for each in outputs]), tuple([each.region for each in inputs])
        trace.instructions.append(
            Event(name, engine, written, read, details, caller.site, caller.library_function, core.program)
        )
