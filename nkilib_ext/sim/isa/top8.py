"""The Vector Engine's search for the eight largest elements of each lane."""

from collections.abc import Iterable

import numpy as np

from ...prices import Kind
from ..machine.dtypes import STORAGE, Array
from ..machine.errors import Rule, refuse, warn
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import WHOLE_LANE
from . import rules
from .declarations import Reads, Writes
from .definition import instruction
from .operators import ignores_nan
from .outcome import Outcome

_MISSING = -1  # all ones, once it is stored unsigned
_INDEX_DTYPES = ("uint16", "uint32")
_EIGHT_VALUES = Reads(WHOLE_LANE, rank=3, lanes_of="data", count=8)


def _check_length(data: Operand) -> None:
    if not 8 <= data.count <= 16384:
        refuse(Rule.SIZE, f"{data} must have 8 to 16384 elements a lane", "pad it with -inf, or split it")


def _match(data: Operand, wanted: Operand, slots: Iterable[int]) -> tuple[Array, Array]:
    """Give each slot in turn its first match that is still free. Returns the positions, and which were matched."""
    _check_length(data)
    values, targets = data.floats(), wanted.floats()
    positions, taken = np.empty((data.lanes, 8), np.int64), np.zeros(values.shape, np.bool_)
    lanes = np.arange(data.lanes)
    for slot in slots:
        matches = (values == targets[:, slot, None]) & ~taken
        first = matches.argmax(axis=1)
        found = matches[lanes, first]
        positions[:, slot] = np.where(found, first, _MISSING)
        taken[lanes, first] |= found
    return positions, taken


@instruction(
    dst=Writes(rank=3, lanes_of="src", count=8),
    src=Reads(WHOLE_LANE, rank=5),
    engine="vector",
    cost=Kind.SEARCH,
    arithmetic=True,
)
def max8(dst: Operand, src: Operand, name: str | None = None) -> Outcome:
    """The eight largest elements of each lane, descending."""
    _check_length(src)
    values = src.floats()
    largest = np.sort(values, axis=1)[:, :-9:-1]  # this puts NaN first
    has_nan = np.isnan(largest[:, 0]).any()
    if has_nan and src.core.run.hostile:
        largest = np.where(ignores_nan((src.lanes, 1)), -np.sort(-values, axis=1)[:, :8], largest)
    elif has_nan and (np.isnan(values) & src.defined()).any():
        warn(Rule.DIFFERS_ON_DEVICE, f"{src} holds NaN, and AWS does not say where that ranks", "replace it with -inf")
    return Outcome(dst.cast(largest))


@instruction(
    dst=Writes(rank=3, lanes_of="data", count=8, dtypes=_INDEX_DTYPES),
    data=Reads(WHOLE_LANE, rank=5),
    vals=_EIGHT_VALUES,
    engine="vector",
    cost=Kind.SEARCH,
    arithmetic=True,
)
def nc_find_index8(dst: Operand, data: Operand, vals: Operand, name: str | None = None) -> Outcome:
    """Where each of eight values stands in its lane. Repeated values take successive matches."""
    positions, _ = _match(data, vals, range(8))
    return Outcome(positions.astype(STORAGE[dst.dtype]))


@instruction(
    dst=Writes(rank=5),
    dst_idx=Writes(rank=5, lanes_of="data", count=8, dtypes=_INDEX_DTYPES, optional=True),
    data=Reads(WHOLE_LANE, rank=5, like="dst"),
    vals=_EIGHT_VALUES,
    engine="vector",
    cost=Kind.SEARCH,
    arithmetic=True,
)
def nc_match_replace8(
    dst: Operand,
    data: Operand,
    vals: Operand,
    imm: float,
    dst_idx: Operand | None = None,
    name: str | None = None,
) -> Outcome:
    """Replace one match of each of eight values. Repeated values fill ``dst_idx`` from its end."""
    replacement = np.float32(rules.number("imm", imm))
    positions, taken = _match(data, vals, reversed(range(8)))
    others = None if dst_idx is None else {dst_idx: positions.astype(STORAGE[dst_idx.dtype])}
    return Outcome(dst.cast(np.where(taken, replacement, data.floats())), others=others)
