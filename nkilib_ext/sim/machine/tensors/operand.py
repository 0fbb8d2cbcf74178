"""A tensor as one instruction sees it: its elements lane by lane, and the marks that travel with them."""

import copy
import math
from typing import Any

import numpy as np

from ..checks.origins import UNINITIALISED
from ..dtypes import FLOATS, SIZE, STORAGE, UNSIGNED_OF_SIZE, Array, cast, to_float32
from ..errors import Rule, refuse
from ..memory import CLEAN, FIRST_NAN, READ_NAN, UNWRITTEN, Memory
from ..regions import MemoryRegion, Region
from ..run import current
from .layout import is_dense
from .tensor import NkiTensor

# None if all is clean. Else (lanes, elements, bytes), where any axis may have size 1 and then holds for all of it.
Marks = Array | None


class Operand:
    __slots__ = (
        "_geometry",
        "array",
        "buffer",
        "core",
        "count",
        "dtype",
        "lanes",
        "memory",
        "region",
        "role",
        "shape",
        "through_float32",
    )

    def __init__(self, role: str, tensor: object) -> None:
        if not isinstance(tensor, NkiTensor):
            problem = f"{role} must be a tensor, got {type(tensor).__name__}"
            refuse(Rule.ARGUMENT, problem, _how_to_get_a_tensor(tensor))
        self.core = core = current()
        if tensor._owner is not core and tensor._owner is not core.run:
            refuse(Rule.LAUNCH, f"{role} belongs to another run or program", "allocate it inside this kernel")
        allocation, (shape, strides, offset, on_chip) = tensor._allocation, tensor._layout
        if allocation.visit is not None and allocation.visit.has_ended:
            allocation.visit.refuse_late_use(role, allocation.site)
        self.role, self.shape, self.dtype, self.buffer = role, shape, tensor._dtype, allocation.buffer
        self.memory = memory = tensor._memory
        self.through_float32 = False  # whether the instruction has converted it
        size = SIZE[self.dtype]
        lane, byte = divmod(offset * size, allocation.lane_bytes)
        self.lanes = shape[0] if on_chip else 1
        shape, strides = shape[on_chip:], tuple([stride * size for stride in strides[on_chip:]])
        self.count = math.prod(shape)
        if self.count * size > allocation.lane_bytes:
            core.run.check_repeating_view(role, self.lanes * self.count * size)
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

    def take(self, storage: Array, dtype: np.dtype[Any]) -> Array:
        """Its elements, as (lanes, count), in another array that is laid out like its memory."""
        return self._over(storage, dtype).reshape(self.lanes, self.count)

    def put(self, storage: Array, values: Array) -> None:
        """Store (lanes, count) values in another array that is laid out like its memory."""
        self._over(storage, values.dtype)[...] = values.reshape(self.array.shape)

    def footprint(self) -> "Operand":
        """An operand for only ``take`` and ``put``, which keeps no copy of its values alive."""
        if self.region.starts is None:
            return self
        bare = copy.copy(self)
        bare.array = np.empty(0)
        return bare

    def read_from(self, memory: Memory) -> None:
        """Show the same elements of another memory."""
        self.memory = memory
        self.array = self._over(memory.data, self.array.dtype)

    def _is_whole_memory(self) -> bool:
        size = SIZE[self.dtype]
        if self.lanes * self.count * size != self.memory.data.size:
            return False
        return is_dense(self.region.shape, self.region.strides, size)

    def repeats(self) -> bool:
        """Whether the view visits some element more than once."""
        return self._repeats(self.region.shape, self.region.strides)

    def _repeats(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
        size = SIZE[self.dtype]
        if strides == (size,):
            return False
        axes = sorted((abs(stride), count) for stride, count in zip(strides, shape, strict=True) if count > 1)
        span = size
        for stride, count in axes:
            if stride < span:  # this axis steps inside the reach of the finer ones, so only counting can tell
                steps = np.ix_(*(stride * np.arange(count) for stride, count in axes))
                return stride == 0 or len(np.unique(sum(steps))) < math.prod(shape)
            span += stride * (count - 1)
        return False

    def values(self) -> Array:
        """The elements as (lanes, count). Not to be written: it may be a copy."""
        return self.array.reshape(self.lanes, self.count)

    def floats(self) -> Array:
        self.through_float32 = True
        return to_float32(self.values())

    def bits(self) -> Array:
        return self.values().view(UNSIGNED_OF_SIZE[SIZE[self.dtype]])

    def cast(self, values: Array) -> Array:
        """Convert a result to this operand's dtype, as the engines do."""
        self.through_float32 = True
        return cast(values, self.dtype)

    def byte_marks(self) -> Array:
        """A writable view of the marks, with the operand's axes and one more for the bytes of an element."""
        shape, start, strides = self._geometry
        return np.ndarray((*shape, SIZE[self.dtype]), np.uint8, self.memory.all_marks(), start, (*strides, 1))

    def defined(self) -> Array:
        """For each element, as (lanes, count), whether it holds written data. Asking does not count as a read."""
        if self.memory.clean:
            return np.ones((self.lanes, self.count), np.bool_)
        size = SIZE[self.dtype]
        words = self._over(self.memory.all_marks(), UNSIGNED_OF_SIZE[size])
        if self.core.run.options.trap_nan:
            return by_element(words.copy().reshape(self.lanes, self.count, 1).view(np.uint8))[:, :, 0] >= FIRST_NAN
        return np.asarray(words == (1 << 8 * size) - 1).reshape(self.lanes, self.count)

    def check_written(self, used: Array | None = None) -> None:
        """Stop unless every element holds written data, or every one that the (lanes, count) mask ``used`` names."""
        defined = self.defined() if used is None else self.defined() | ~used
        if not defined.all():
            first = [int(index) for index in np.unravel_index(defined.argmin(), self.shape)]
            problem = f"{self} is uninitialised at {first}, in {self.region.allocation}"
            word = self._over(self.memory.all_marks(), UNSIGNED_OF_SIZE[SIZE[self.dtype]]).flat[defined.argmin()]
            if origin := self.core.run.origins.of(min(word.tobytes())):
                if origin.fault is not UNINITIALISED:
                    problem = f"{origin.fault.name} reaches {self} at {first}. It was {origin.event}, at {origin.site}"
                    refuse(origin.fault.rule, problem, origin.fault.way_out)
                problem += f". It was {origin.event}"
            refuse(Rule.UNINITIALISED, problem, "write all of it first, or leave those elements out")

    def marks(self, lanes: Array | None = None) -> Marks:
        """Read the marks, of these lanes or of all. An unwritten byte takes this instruction as its origin."""
        marks = self._stored_marks(lanes)
        if self.core.run.options.trap_nan and self.dtype in FLOATS:
            is_nan = np.isnan(self.values() if lanes is None else self.values()[lanes])[:, :, None]
            if is_nan.any():
                return earliest(marks, np.where(is_nan, np.uint8(READ_NAN), np.uint8(CLEAN)))
        return marks

    def _stored_marks(self, lanes: Array | None) -> Marks:
        memory, size = self.memory, SIZE[self.dtype]
        if memory.clean or (lanes is not None and not len(lanes)):
            return None
        words = self._over(memory.all_marks(), UNSIGNED_OF_SIZE[size])
        words = words if lanes is None else words[lanes]
        if words.min() == (1 << 8 * size) - 1:
            if lanes is None and self._is_whole_memory():
                memory.mark_all_clean()
            return None
        marks = words.copy().reshape(-1, self.count, 1).view(np.uint8)
        if not marks.all():
            unwritten, tensor = marks == UNWRITTEN, self.region.allocation
            rows = np.flatnonzero(unwritten.reshape(len(marks), -1).any(axis=1))
            in_tile = (rows if lanes is None else lanes[rows]) + self.region.start_lane - tensor.first_lane
            marks[unwritten] = self.core.run.origins.mark_for_read(tensor, self.role, in_tile)
        return marks

    def write(self, values: Array, marks: Marks, where: Array | None = None) -> None:
        """Store values of the operand's own dtype, or one value everywhere.

        ``where`` is either a list of lanes, and then values and marks cover only those, or a (lanes, count) mask.
        """
        shape = self.array.shape
        if where is not None and where.ndim == 2:
            where = where.reshape(shape)
            words = UNSIGNED_OF_SIZE[SIZE[self.dtype]]
            old, new = self.array.view(words), values.reshape(shape if values.size > 1 else ()).view(words)
            if self.repeats():
                np.copyto(old, new, where=where)
            else:
                old ^= (old ^ new) * where  # the same, several times faster since it does not branch
        elif values is not self.array:
            self.array[... if where is None else where] = (
                values.reshape(()) if values.size == 1 else values.reshape(-1, *shape[1:])
            )
        self._mark(marks, where)

    def mask_of(self, where: Array | None) -> Array:
        """For each element, as (lanes, count), whether a write with this ``where`` stores it."""
        if where is not None and where.ndim == 1:
            where = np.isin(np.arange(self.lanes), where)[:, None]
        return np.broadcast_to(True if where is None else where, (self.lanes, self.count))

    def _mark(self, marks: Marks, where: Array | None) -> None:
        memory, size = self.memory, SIZE[self.dtype]
        memory.written = True
        part = ... if where is None else where
        if self.buffer is MemoryRegion.psum:
            self.stamps()[part] = self.stamp_of(self.core.run.issued - 1, by_matmul=False)
        if marks is not None:
            if not self.region.allocation.on_chip:
                self.core.run.origins.note_store(self.region.allocation, marks)
            by_lanes = where is not None and where.ndim == 1
            spread = self._spread(marks, len(where) if where is not None and by_lanes else self.lanes)
            self.byte_marks()[part] = spread if where is None or by_lanes else spread[where]
        elif memory.clean:
            pass
        elif where is None and self._is_whole_memory():
            memory.mark_all_clean()
        else:
            words = self._over(memory.all_marks(), UNSIGNED_OF_SIZE[size])
            if where is None or words.min() != (1 << 8 * size) - 1:
                words[part] = (1 << 8 * size) - 1

    def _spread(self, marks: Array, lanes: int) -> Array:
        """Give marks the operand's own axes."""
        return np.broadcast_to(marks, (lanes, self.count, marks.shape[2])).reshape(lanes, *self.region.shape, -1)

    def taint(self, marks: Array) -> None:
        """Make elements undefined wherever these marks are, whatever they held."""
        np.minimum(self.byte_marks(), self._spread(marks, self.lanes), out=self.byte_marks())

    def _beyond(self, storage: Array, lanes: Array) -> tuple[Array, Array]:
        """The bytes of the operand's columns from its first lane to its memory's last, and which lanes those have."""
        (_, *shape), start, strides = self._geometry
        left = storage.size // self.memory.pitch - start // self.memory.pitch
        return np.ndarray((left, *shape, SIZE[self.dtype]), np.uint8, storage, start, (*strides, 1)), lanes[
            lanes < left
        ]

    def holds_data_beyond(self, lanes: Array) -> bool:
        """Whether anything was written to the operand's columns in these lanes past its end."""
        marks, lanes = self._beyond(self.memory.all_marks(), lanes)
        return bool((marks[lanes] >= FIRST_NAN).any())

    def taint_lanes_beyond(self, lanes: Array, event: str) -> None:
        """Make the operand's columns undefined in lanes past its end, as far as its memory has such lanes."""
        data, lanes = self._beyond(self.memory.data, lanes)
        if len(lanes):
            data[lanes] = 0xFF
            self._beyond(self.memory.all_marks(), lanes)[0][lanes] = self.core.run.origins.mark_for(event)

    def zero_next_bytes(self) -> None:
        """Write a zero to the byte that follows each element of an 8-bit operand."""
        shape, start, strides = self._geometry
        np.ndarray(shape, np.uint8, self.memory.data, start + 1, strides)[...] = 0
        if not self.memory.clean:
            np.ndarray(shape, np.uint8, self.memory.all_marks(), start + 1, strides)[...] = CLEAN

    def stamps(self) -> Array:
        """For each element of a PSUM operand, the stamp of the last write to its address, or 0."""
        memory = self.memory
        if memory.stamps is None:
            memory.stamps = np.zeros(memory.data.size, np.uint32 if self.region.allocation.placed else np.uint8)
        (shape, start, strides), scale = self._geometry, memory.stamps.itemsize
        return np.ndarray(shape, memory.stamps.dtype, memory.stamps, start * scale, [each * scale for each in strides])

    def stamp_of(self, instruction: int, by_matmul: bool) -> int:
        """A stamp is odd after a matmul. It also tells the time where tiles share bytes, and so inherit stamps."""
        return 2 * (instruction + 1 if self.region.allocation.placed else 1) + by_matmul


def _how_to_get_a_tensor(value: object) -> str:
    if isinstance(value, int | float | np.number):
        return "fill a tile with nl.full(shape, value, dtype); for arithmetic, nisa.tensor_scalar takes a number"
    if isinstance(value, np.ndarray):
        return "pass the array to the kernel as an argument, or use nl.shared_constant(array)"
    return "pass arrays in as kernel arguments, and make tiles with nl.ndarray"


def by_element(marks: Array) -> Array:
    """One mark an element: arithmetic taints all of a result, whichever of its bytes was undefined."""
    lowest = marks[:, :, :1]
    for byte in range(1, marks.shape[2]):  # several times faster than a minimum along so short an axis
        lowest = np.minimum(lowest, marks[:, :, byte : byte + 1])
    return lowest


def earliest(first: Marks, second: Marks) -> Marks:
    """The marks of a result that depends on two inputs."""
    return first if second is None else second if first is None else np.minimum(first, second)
