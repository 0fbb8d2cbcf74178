"""Instructions that move or fill elements without computing on them."""

import functools
from collections.abc import Sequence

import numpy as np

from ..machine.dtypes import INTEGERS, SIZE, STORAGE, Array, cast
from ..machine.errors import Rule, refuse
from ..machine.events import KEEP
from ..machine.operand import Operand, record
from ..machine.targets import QUADRANT
from ..machine.tensor import NkiTensor
from . import enums, rules


def tensor_copy(
    dst: NkiTensor, src: NkiTensor, engine: enums.engine = enums.engine.unknown, name: str | None = None
) -> None:
    """Copy a tile: bit for bit between equal dtypes, else through float32."""
    out, source = rules.tile("dst", dst, 5), rules.tile("src", src, 5)
    rules.elementwise(out, source)
    # AWS calls the Scalar Engine's copy on Trn1 lossy in one place and unsupported in another.
    offered = ("vector", "gpsimd") if out.core.run.target.generation == 2 else ("vector", "scalar", "gpsimd")
    chosen = rules.pick_engine(engine, offered, [out, source])
    if out.dtype == source.dtype:
        out.write(source.array, source.marks())
    else:
        out.write_cast(source.array, source.element_marks())
    record("tensor_copy", chosen, [out], [source])


def constant(role: str, value: object, dtype: str) -> Array:
    """A trace-time number as one element of a tile."""
    value = rules.number(role, value)
    if dtype not in INTEGERS:
        return cast(np.array([value], np.float32), dtype)
    limits = np.iinfo(STORAGE[dtype])
    if not isinstance(value, int) or not limits.min <= value <= limits.max:
        refuse(Rule.DTYPE, f"{role} {value!r} is no {dtype}", f"pass an int from {limits.min} to {limits.max}")
    return np.array([value], STORAGE[dtype])


def memset(dst: NkiTensor, value: float, engine: enums.engine = enums.engine.unknown, name: str | None = None) -> None:
    """Fill a tile with a constant."""
    out = rules.tile("dst", dst, 5)
    chosen = rules.pick_engine(engine, ("vector", "gpsimd"), [out])
    out.write(constant("value", value, out.dtype), None)
    record("memset", chosen, [out], [], zero=value == 0)


def nc_stream_shuffle(dst: NkiTensor, src: NkiTensor, shuffle_mask: Sequence[int], name: str | None = None) -> None:
    """In each quadrant, lane i of dst takes lane ``shuffle_mask[i]`` of src; 255 leaves it alone."""
    out, source = rules.tile("dst", dst, 5), rules.tile("src", src, 5)
    rules.same_dtype(out, source)
    rules.same_count(out, source)
    active = -(-max(out.lanes, source.lanes) // QUADRANT) * QUADRANT
    rules.check_start(out, active)
    rules.check_start(source, active)
    rules.no_shifted_overlap(out, source)
    if not isinstance(shuffle_mask, list | tuple) or set(map(type, shuffle_mask)) - {int}:
        refuse(Rule.SHUFFLE_MASK, f"shuffle_mask is {shuffle_mask!r}", "pass a list of 32 Python ints")
    mask = tuple(shuffle_mask)
    written, read, stray = _shuffled_lanes(mask, out.lanes, source.lanes, active)
    if len(written) == out.lanes and out.memory is not source.memory and out.shape[1:] == source.shape[1:]:
        np.take(source.array, read, axis=0, out=out.array, mode="clip")  # the usual case, with no temporary
        out.mark(source.marks(read))
    elif len(written):
        out.write(source.array[read], source.marks(read), ... if len(written) == out.lanes else written)
    if len(stray) and out.core.run.hostile:
        _spoil(out, stray)
    record("nc_stream_shuffle", "vector", [out], [source], written=written, read=read)


@functools.lru_cache(maxsize=4096)
def _shuffled_lanes(mask: tuple[int, ...], dst_lanes: int, src_lanes: int, active: int) -> tuple[Array, Array, Array]:
    """The lanes of dst that are written, the lane of src that each takes, and those past dst that lack a 255."""
    if len(mask) != QUADRANT:
        refuse(Rule.SHUFFLE_MASK, f"shuffle_mask has {len(mask)} entries", "pad it to 32 with 255")
    for entry in mask:
        if not (0 <= entry < QUADRANT or entry == KEEP):
            refuse(Rule.SHUFFLE_MASK, f"shuffle_mask holds {entry}", "reach other quadrants with nkilib_ext.permute")
    entries = np.tile(mask, active // QUADRANT)
    named = np.flatnonzero(entries != KEEP)
    written = named[named < dst_lanes]
    read = written // QUADRANT * QUADRANT + entries[written]
    if len(read) and read.max() >= src_lanes:
        lane = int(np.argmax(read >= src_lanes))
        problem = f"lane {written[lane]} of dst reads lane {read[lane]} of src, which has {src_lanes}"
        refuse(Rule.SHUFFLE_MASK, problem, "put 255 there; each quadrant reads its own quadrant of src")
    return written, read, named[named >= dst_lanes]


def _spoil(out: Operand, stray: Array) -> None:
    """AWS does not say that a short shuffle protects the rest of its quadrant, so here it does not."""
    tile, region = out.region.allocation, out.region
    first = region.start_lane - (0 if tile.placed else tile.first_lane)
    lanes = first + stray
    lanes = lanes[lanes < out.memory.data.size // out.memory.pitch]
    if len(lanes):
        shape = (lanes[-1] + 1, *region.shape, SIZE[out.dtype])
        strides = (out.memory.pitch, *region.strides, 1)
        mark = out.core.run.mark_for("spoiled by a short nc_stream_shuffle whose mask is not padded with 255")
        np.ndarray(shape, np.uint8, out.memory.data, region.start_byte, strides)[lanes] = 0xFF
        np.ndarray(shape, np.uint8, out.memory.all_marks(), region.start_byte, strides)[lanes] = mark
