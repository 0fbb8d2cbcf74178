"""Instructions that move or fill elements without computing on them."""

import functools
from collections.abc import Sequence

import numpy as np

from ...chips import QUADRANT, Feature
from ...prices import Kind
from ..machine.dtypes import INTEGERS, STORAGE, Array, cast
from ..machine.errors import Rule, refuse
from ..machine.run import warn_or_refuse
from ..machine.tensors.operand import Operand
from ..machine.trace.events import KEEP
from ..machine.trace.flows import CONTROL, ELEMENTWISE, Gathered, Shuffled
from ..machine.trace.work import Cost
from . import enums, rules
from .declarations import Overlap, Reads, Writes
from .definition import instruction
from .outcome import Outcome
from .rules import SBUF


def copied(src: Operand, dst: Operand) -> Array:
    """The elements of src in dst's dtype: bit for bit if that is the same, else through float32."""
    return src.array if src.dtype == dst.dtype else dst.cast(src.array)


@instruction(
    dst=Writes(rank=5, indirect_on=("vector", "scalar")),
    src=Reads(ELEMENTWISE, rank=5, like="dst", moved=True, indirect_on=("vector", "scalar")),
    engine="vector",
    cost=Kind.COPY,
    arithmetic=False,
)
def tensor_copy(
    dst: Operand, src: Operand, engine: enums.engine = enums.engine.unknown, name: str | None = None
) -> Outcome:
    """Copy a tile: bit for bit between equal dtypes, else through float32."""
    # AWS calls the Scalar Engine's copy on Trn1 lossy in one place and unsupported in another.
    offered = ("vector", "scalar", "gpsimd") if rules.has(Feature.SCALAR_ENGINE_COPY) else ("vector", "gpsimd")
    return Outcome(copied(src, dst), engine=rules.pick_engine(engine, offered))


def constant(role: str, value: object, dtype: str) -> Array:
    """A trace-time number as one element of a tile."""
    value = rules.number(role, value)
    if dtype not in INTEGERS:
        return cast(np.array([value], np.float32), dtype)
    limits = np.iinfo(STORAGE[dtype])
    if isinstance(value, float) and value == 0:  # the one float whose bits are those of the same integer
        warn_or_refuse(Rule.DTYPE, f"{role} {value!r} is no {dtype}", "pass the int 0")
    elif not isinstance(value, int) or not limits.min <= value <= limits.max:
        refuse(Rule.DTYPE, f"{role} {value!r} is no {dtype}", f"pass an int from {limits.min} to {limits.max}")
    return np.array([value], STORAGE[dtype])


@instruction(dst=Writes(rank=5), engine="vector", cost=Kind.MEMSET, arithmetic=False)
def memset(dst: Operand, value: float, engine: enums.engine = enums.engine.unknown, name: str | None = None) -> Outcome:
    """Fill a tile with a constant."""
    chosen = rules.pick_engine(engine, ("vector", "gpsimd"))
    return Outcome(constant("value", value, dst.dtype), engine=chosen, cost=Cost(Kind.MEMSET, zero=value == 0))


@instruction(
    dst=Writes(rank=5),
    src=Reads(Shuffled, rank=5, dtype_of="dst", moved=True, overlap=Overlap.SAME_COLUMNS),
    engine="vector",
    cost=Kind.SHUFFLE,
    arithmetic=False,
)
def nc_stream_shuffle(dst: Operand, src: Operand, shuffle_mask: Sequence[int], name: str | None = None) -> Outcome:
    """In each quadrant, lane i of dst takes lane ``shuffle_mask[i]`` of src; 255 leaves it alone."""
    rules.same_count(dst, src)
    active = -(-max(dst.lanes, src.lanes) // QUADRANT) * QUADRANT
    if not isinstance(shuffle_mask, list | tuple) or set(map(type, shuffle_mask)) - {int}:
        refuse(Rule.SHUFFLE_MASK, f"shuffle_mask is {shuffle_mask!r}", "pass a list of 32 Python ints")
    flow, stray = _shuffled_lanes(tuple(shuffle_mask), dst.lanes, src.lanes, active)
    rules.check_start(dst, active)
    rules.check_start(src, active)
    every_lane = len(flow.lanes_written) == dst.lanes
    if every_lane and dst.memory is not src.memory and dst.shape[1:] == src.shape[1:] and not dst.repeats():
        values = np.take(src.array, flow.lanes_read, axis=0, out=dst.array, mode="clip")  # this saves a temporary
    else:
        values = src.array[flow.lanes_read]
    return Outcome(values, flows={src: flow}, written=None if every_lane else flow.lanes_written, stray_lanes=stray)


@functools.lru_cache(maxsize=4096)
def _shuffled_lanes(
    mask: tuple[int, ...], dst_lanes: int, src_lanes: int, active: int
) -> tuple[Shuffled, Array | None]:
    """Which lane goes where, and the lanes past dst that lack a 255: AWS does not say that those are protected."""
    if len(mask) != QUADRANT:
        refuse(Rule.SHUFFLE_MASK, f"shuffle_mask has {len(mask)} entries", "give it 32; 255 leaves a lane alone")
    for entry in mask:
        if not (0 <= entry < QUADRANT or entry == KEEP):
            refuse(Rule.SHUFFLE_MASK, f"shuffle_mask holds {entry}", "reach other quadrants with nkilib_ext.permute")
    entries = np.tile(mask, active // QUADRANT)
    named = np.flatnonzero(entries != KEEP)
    written, stray = named[named < dst_lanes], named[named >= dst_lanes]
    read = written // QUADRANT * QUADRANT + entries[written]
    if len(read) and read.max() >= src_lanes:
        lane = int(np.argmax(read >= src_lanes))
        problem = f"lane {written[lane]} of dst reads lane {read[lane]} of src, which has {src_lanes}"
        way_out = "each quadrant reads its own quadrant of src: put 255 there, or use nkilib_ext.broadcast or permute"
        refuse(Rule.SHUFFLE_MASK, problem, way_out)
    return Shuffled(read, written), stray if len(stray) else None


@instruction(
    dst=Writes(rank=5, buffers=[SBUF]),
    data=Reads(Gathered, rank=5, buffers=[SBUF], lanes_of="dst", dtype_of="dst", moved=True, overlap=Overlap.NEVER),
    indices=Reads(CONTROL, rank=5, buffers=[SBUF], like="dst", dtypes=["uint32"], must_be_written=True),
    engine="gpsimd",
    cost=Kind.GATHER,
    arithmetic=False,
)
def nc_n_gather(dst: Operand, data: Operand, indices: Operand, name: str | None = None) -> Outcome:
    """Within each lane, ``dst[i] = data[indices[i]]``. The free axes of data count as one."""
    places = indices.values().astype(np.intp)
    if places.max() >= data.count:
        problem = f"indices holds {places.max()}, but {data} has {data.count} elements a lane"
        refuse(Rule.RANGE, problem, f"keep every index below {data.count}")
    return Outcome(np.take_along_axis(data.values(), places, axis=1), flows={data: Gathered(places)})
