"""Where a new tensor goes."""

import math
from collections.abc import Sequence

from ....chips import LANES, PSUM_BANK_BYTES, PSUM_BYTES
from ..dtypes import SIZE, checked_dtype
from ..errors import Rule, find_caller, not_modelled, refuse
from ..memory import Memory
from ..regions import Allocation, MemoryRegion
from ..run import ACTIVE, Core, Run, current
from .layout import Layout, Shape, checked_shape, dense_strides, whole
from .tensor import NkiTensor


def legal_starts(lanes: int) -> tuple[int, ...]:
    return (0, 32, 64, 96) if lanes <= 32 else (0, 64) if lanes <= 64 else (0,)


def ndarray(
    shape: Sequence[int],
    dtype: str,
    buffer: MemoryRegion = MemoryRegion.sbuf,
    name: str = "",
    address: tuple[int, int] | None = None,
) -> NkiTensor:
    """A new, unwritten tensor. ``address`` is a tile's first lane and its first byte in each."""
    core = current()
    shape, dtype, name = checked_shape(shape), checked_dtype(dtype), name or ""
    if not isinstance(buffer, MemoryRegion):
        refuse(Rule.BUFFER, f"buffer {buffer!r} is not a memory", "pass nl.sbuf, nl.psum, nl.hbm or nl.shared_hbm")
    if buffer in (MemoryRegion.sbuf, MemoryRegion.psum):
        return _tile(core, shape, dtype, buffer, name, address)
    if address is not None:
        not_modelled("address= for a tensor in HBM", "leave address out")
    if buffer is MemoryRegion.private_hbm:
        return hbm_tensor(core, shape, dtype, buffer, name)
    return _shared(core, shape, dtype, name)


def hbm_tensor(owner: Core | Run, shape: Shape, dtype: str, buffer: MemoryRegion, name: str) -> NkiTensor:
    size = math.prod(shape) * SIZE[dtype]
    (owner.run if isinstance(owner, Core) else owner).count_hbm(size)
    allocation = Allocation(name, find_caller().site, buffer, on_chip=False, lanes=1, lane_bytes=size)
    if isinstance(owner, Core):
        owner.adopt(allocation)
    elif (core := ACTIVE.get()) is not None and core.visit is not None:
        core.visit.count(allocation)
    return NkiTensor(Layout(shape, dense_strides(shape), 0, False), dtype, allocation, Memory(1, size), owner)


def _shared(core: Core, shape: Shape, dtype: str, name: str) -> NkiTensor:
    """Every program's n-th shared tensor is the same one."""
    shared = core.run.shared
    if core.shared_allocated == len(shared):
        shared.append(hbm_tensor(core.run, shape, dtype, MemoryRegion.shared_hbm, name))
    tensor: NkiTensor = shared[core.shared_allocated]
    core.shared_allocated += 1
    if core.visit is not None:
        core.visit.count(tensor._allocation)
    if (tensor.shape, tensor.dtype) != (shape, dtype):
        problem = f"program {core.program} allocates {shape} {dtype} where an earlier one allocated {tensor._summary()}"
        refuse(Rule.LAUNCH, problem, "allocate the same shared_hbm tensors, in the same order, in every program")
    return tensor


def _tile(core: Core, shape: Shape, dtype: str, buffer: MemoryRegion, name: str, address: object) -> NkiTensor:
    if len(shape) < 2:
        refuse(Rule.RANK, f"a tile needs a lane axis and a free axis, got shape {shape}", f"use {(*shape, 1)}")
    lanes, lane_bytes = shape[0], math.prod(shape[1:]) * SIZE[dtype]
    if lanes > LANES:
        refuse(Rule.CAPACITY, f"shape {shape} has {lanes} lanes, of {LANES}", "split axis 0 into tiles of 128")
    caller = find_caller()
    tile = Allocation(name, caller.site, buffer, True, lanes, lane_bytes, scratch_of=caller.library_function)
    alignment = PSUM_BANK_BYTES if buffer is MemoryRegion.psum else SIZE[dtype]
    if address is not None:
        _place(tile, address, alignment)
    elif core.run.hostile:
        tile.first_lane = legal_starts(lanes)[-1]
    target = core.run.target
    capacity = PSUM_BYTES if buffer is MemoryRegion.psum else target.sbuf_bytes
    if tile.first_byte + lane_bytes > capacity:
        problem = (
            f"a {shape} {dtype} tile ends at byte {tile.first_byte + lane_bytes:,} of each lane, "
            f"but {target.name}'s {buffer.name.upper()} has {capacity:,}"
        )
        fits = lane_bytes <= capacity
        last_start = (capacity - lane_bytes) // alignment * alignment
        refuse(Rule.CAPACITY, problem, f"place it at byte {last_start:,} or below" if fits else "use fewer columns")
    core.tiles.append(tile)
    core.adopt(tile)
    if tile.placed and buffer not in core.placed:
        core.placed[buffer] = Memory(LANES, capacity)
    memory = core.placed[buffer] if tile.placed else Memory(lanes, lane_bytes)
    return NkiTensor(Layout(shape, dense_strides(shape), 0, True), dtype, tile, memory, core)


def _place(tile: Allocation, address: object, alignment: int) -> None:
    if not isinstance(address, Sequence) or len(address) != 2:
        refuse(Rule.ARGUMENT, f"address {address!r} is not a pair", "pass (first lane, first byte)")
    lane, byte = whole(address[0], "the address's lane"), whole(address[1], "the address's byte")
    if lane not in legal_starts(tile.lanes):
        problem = f"a tile of {tile.lanes} lanes is placed on lane {lane}"
        refuse(Rule.START_LANE, problem, f"place it on one of {legal_starts(tile.lanes)}")
    if byte < 0 or byte % alignment:
        refuse(Rule.ALIGNMENT, f"a tile is placed at byte {byte}", f"use a multiple of {alignment}, from 0 up")
    tile.first_lane, tile.first_byte, tile.placed = lane, byte, True
