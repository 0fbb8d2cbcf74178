"""GpSimd's gather and searches. Each of its eight processors works on its own group of 16 lanes.

A group's *snake* is its elements column by column: element j lies in lane ``j % 16``, column ``j // 16``.
"""

import numpy as np

from ...chips import GROUP, Feature
from ...prices import Kind
from ..machine.dtypes import Array
from ..machine.errors import Rule, refuse
from ..machine.run import warn_or_refuse
from ..machine.tensors.layout import whole
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import CHECKED_INDEX, WHOLE_LANE, Gathered, SomeLanes, WholeGroup
from ..machine.trace.work import Cost
from . import rules
from .copies import constant
from .declarations import Overlap, Reads, Writes
from .definition import instruction
from .outcome import Outcome
from .rules import SBUF

_RUN_LENGTHS = (1, 2, 4, 8, 16, 32)
_MOST_INDICES = 4096
_WORDS = ("float32", "int32")


def _snakes(by_lane: Array) -> Array:
    """From (lanes, count) to one row for each group."""
    lanes, count = by_lane.shape
    return by_lane.reshape(lanes // GROUP, GROUP, count).transpose(0, 2, 1).reshape(lanes // GROUP, -1)


def _by_lane(snakes: Array, count: int, padding: float) -> Array:
    """From one row for each group to (lanes, count)."""
    groups, length = snakes.shape
    padded = np.full((groups, count * GROUP), padding, snakes.dtype)
    padded[:, :length] = snakes
    return padded.reshape(groups, count, GROUP).transpose(0, 2, 1).reshape(groups * GROUP, count)


def _start_of_snakes(operand: Operand, length: int) -> Array:
    """A (lanes, count) mask of the first elements of each snake."""
    return np.asarray(np.arange(operand.lanes)[:, None] % GROUP + GROUP * np.arange(operand.count) < length)


def _check_whole_groups(operand: Operand) -> None:
    if operand.lanes % GROUP:
        refuse(Rule.SIZE, f"{operand} does not fill groups of {GROUP} lanes", f"pad it to a multiple of {GROUP} lanes")


def _within(role: str, value: object, least: int, most: int, way_out: str) -> int:
    number = whole(value, role)
    if not least <= number <= most:
        refuse(Rule.SIZE, f"{role} is {number}, but must be from {least} to {most}", way_out)
    return number


@instruction(
    dst=Writes(rank=5, buffers=[SBUF]),
    src_buffer=Reads(
        Gathered, rank=5, buffers=[SBUF], lanes_of="dst", dtype_of="dst", moved=True, overlap=Overlap.NEVER
    ),
    index=Reads(CHECKED_INDEX, rank=5, buffers=[SBUF], lanes_of="dst", dtypes=["uint16"]),
    engine="gpsimd",
    cost=Kind.GATHER,
    arithmetic=False,
)
def local_gather(
    dst: Operand,
    src_buffer: Operand,
    index: Operand,
    num_elem_per_idx: int = 1,
    num_valid_indices: int | None = None,
    name: str | None = None,
) -> Outcome:
    """Every lane of a group takes a run of its own elements at each index of the group's snake of indices.

    An index counts single elements, whatever ``num_elem_per_idx`` is.
    """
    _check_whole_groups(index)
    run = whole(num_elem_per_idx, "num_elem_per_idx")
    if run not in _RUN_LENGTHS:
        refuse(Rule.ARGUMENT, f"num_elem_per_idx is {run}", f"use one of {_RUN_LENGTHS}")
    given = GROUP * index.count
    way_out = f"a group takes at most {_MOST_INDICES} indices, and {index} gives it {given}"
    asked = given if num_valid_indices is None else num_valid_indices
    valid = _within("num_valid_indices", asked, 1, min(given, _MOST_INDICES), way_out)
    _check_room(dst, valid * run, run)
    if num_valid_indices is None:
        problem = "num_valid_indices is left out, and NKI 0.8 then promises no result"
        warn_or_refuse(Rule.ARGUMENT, problem, f"pass num_valid_indices={valid}")
    index.check_written(used=_start_of_snakes(index, valid))
    firsts = _snakes(index.values())[:, :valid].astype(np.intp)
    if firsts.max() + run > src_buffer.count:
        problem = f"index holds {firsts.max()}, but {src_buffer} has {src_buffer.count} elements a lane"
        refuse(Rule.RANGE, problem, f"keep every index at or below {src_buffer.count - run}")
    places = np.zeros((dst.lanes, dst.count), np.intp)
    places[:, : valid * run] = (firsts[:, :, None] + np.arange(run)).reshape(len(firsts), -1).repeat(GROUP, axis=0)
    written = None if dst.count == valid * run else np.broadcast_to(np.arange(dst.count) < valid * run, places.shape)
    values = np.take_along_axis(src_buffer.values(), places, axis=1)
    return Outcome(values, flows={src_buffer: Gathered(places)}, written=written)


def _check_room(dst: Operand, gathered: int, run: int) -> None:
    way_out = f"give dst num_valid_indices * num_elem_per_idx = {gathered} elements a lane"
    if dst.count < gathered:
        refuse(Rule.SIZE, f"{dst} is too small for what is gathered", way_out)
    if dst.count > gathered:
        problem = f"{dst} is larger than what is gathered, and then NKI is known to ignore num_elem_per_idx"
        (refuse if run > 1 else warn_or_refuse)(Rule.DIFFERS_ON_DEVICE, problem, way_out)


@instruction(
    val_dst=Writes(rank=3, buffers=[SBUF], dtypes=["bfloat16"]),
    idx_dst=Writes(rank=3, buffers=[SBUF], dtypes=["uint32"], like="val_dst"),
    src=Reads(WholeGroup, rank=4, buffers=[SBUF], dtypes=["bfloat16"], lanes_of="val_dst", overlap=Overlap.NEVER),
    engine="gpsimd",
    cost=Kind.TOPK,
    arithmetic=True,
)
def topk(
    val_dst: Operand, idx_dst: Operand, src: Operand, n: int, sorted: bool = False, name: str | None = None
) -> Outcome:
    """The k largest of the first n elements of each group's snake, and their places in it, as snakes.

    k is the width of ``val_dst``, although the results fill only its first ``ceil(k / 16)`` columns.
    """
    _check_whole_groups(src)
    n = _within("n", n, 8, min(GROUP * src.count, 65535), f"{src} holds {GROUP * src.count} elements a group")
    k = _within("k", val_dst.count, 1, min(n, 8192 if sorted else 16384), "k is the width of val_dst: change that")
    active = _start_of_snakes(src, n)
    if np.any(np.isnan(src.floats()) & active & src.defined()):
        refuse(Rule.DIFFERS_ON_DEVICE, f"{src} holds NaN, for which topk is undefined", "replace NaN with -inf first")
    snakes = _snakes(src.floats())[:, :n]
    places = _largest(snakes, k, in_order=bool(sorted), hostile=src.core.run.hostile)
    written = _start_of_snakes(val_dst, -(-k // GROUP) * GROUP)
    return Outcome(
        val_dst.cast(_by_lane(np.take_along_axis(snakes, places, axis=1), k, np.nan)),
        others={idx_dst: _by_lane(places.astype(np.uint32), k, 2**32 - 1)},
        flows={src: WholeGroup(active)},
        written=written,
        unspecified=written & ~_start_of_snakes(val_dst, k),
        cost=Cost(Kind.TOPK, searched=n),
    )


def _largest(snakes: Array, k: int, *, in_order: bool, hostile: bool) -> Array:
    """The places of each row's k largest elements. AWS leaves open which of equals wins, and the unsorted order."""
    ranked = (
        np.argsort(snakes, axis=1, kind="stable")[:, ::-1] if hostile else np.argsort(-snakes, axis=1, kind="stable")
    )
    descending = ranked[:, :k]
    return (
        descending if in_order else np.hstack([descending[:, 1::2], descending[:, 0::2]])
    )  # so that none counts on it


@instruction(
    dst=Writes(rank=4, buffers=[SBUF], dtypes=["int32"]),
    src=Reads(SomeLanes, rank=4, buffers=[SBUF], dtypes=_WORDS, lanes_of="dst", overlap=Overlap.NEVER),
    engine="gpsimd",
    cost=Kind.NONZERO,
    arithmetic=False,
)
def nonzero_with_count(
    dst: Operand, src: Operand, index_offset: int = 0, padding_val: int = -1, name: str | None = None
) -> Outcome:
    """In the first lane of each group: the places of the nonzero elements, then padding, and last their number."""
    rules.needs(Feature.NONZERO_SEARCH, "use nkilib_ext.compact, with one element in each lane")
    if dst.count != src.count + 1:
        refuse(Rule.SIZE, f"{dst} must be one element longer than {src}", f"give dst {src.count + 1} elements a lane")
    offset, padding = constant("index_offset", index_offset, "int32"), constant("padding_val", padding_val, "int32")
    lanes = np.arange(0, src.lanes, GROUP)
    zero = src.values()[lanes] == 0
    counts = np.count_nonzero(~zero, axis=1, keepdims=True)
    found = np.where(np.arange(src.count) < counts, np.argsort(zero, axis=1, kind="stable") + offset, padding)
    return Outcome(np.hstack([found, counts]).astype(np.int32), flows={src: SomeLanes(lanes)}, written=lanes)


@instruction(
    dst=Writes(rank=4, buffers=[SBUF], dtypes=_WORDS),
    segment_ids=Reads(WHOLE_LANE, rank=3, buffers=[SBUF], dtypes=_WORDS, lanes_of="dst", overlap=Overlap.NEVER),
    engine="gpsimd",
    cost=Kind.NONZERO,
    arithmetic=False,
)
def sequence_bounds(dst: Operand, segment_ids: Operand, name: str | None = None) -> Outcome:
    """Where each element's run of equal ids starts, and then where each ends. Id 0 is padding, and gets n and -1."""
    n = segment_ids.count
    if segment_ids.lanes != 1 or dst.count != 2 * n:
        refuse(Rule.SIZE, f"{segment_ids} must be one lane, and {dst} twice as long", f"pass (1, {n}) and (1, 2, {n})")
    ids = segment_ids.values()[0]
    wrong = ((ids < 0) | (ids != np.floor(ids))) & segment_ids.defined()[0]
    if wrong.any():
        refuse(Rule.RANGE, f"segment_ids holds {ids[wrong][0]}", "number the segments from 1, and the padding 0")
    edges = np.concatenate([[0], np.flatnonzero(ids[1:] != ids[:-1]) + 1, [n]])
    starts, ends = np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))
    return Outcome(dst.cast(np.concatenate([np.where(ids == 0, n, starts), np.where(ids == 0, -1, ends)])[None]))
