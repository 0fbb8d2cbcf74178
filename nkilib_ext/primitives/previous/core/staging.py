"""The one place where an operand that is not as a route needs it goes through scratch.

A route lists its operands with ``reads`` and ``writes``. Each names the *form* that the route needs.
"""

from dataclasses import dataclass
from typing import Any, Optional

import nki.isa as nisa
import nki.language as nl

from .copies import convert, fill
from .dtypes import size_of
from .moving import move
from .prices import FEWEST_TO_REPACK, WAIT, copy_ns, fill_ns
from .scratch import Blank, Scratch
from .tiles import can_view, flattened, starts_on_lane_zero
from .types import KEEP, Tile, lane_range

ANY_VIEW = "any view"  # enough for copies, shuffles and other instructions with one input
FLAT = "flat"  # one free axis, so that columns can be sliced
PACKED = "packed"  # flat, in SBUF and without gaps, so that it can be seen as another dtype
ON_LANE_ZERO = "on lane zero"  # flat, in SBUF and sure to start on lane 0, so that it can meet scratch
PACKED_ON_LANE_ZERO = "packed on lane zero"  # both of those
IN_WORDS = "in words"  # on lane zero, and laid out so that shuffles can move a smaller dtype as whole words
PRIVATE = "private"  # always in scratch, so that the route may overwrite it


@dataclass
class Operand(nl.NKIObject):
    name: str
    form: str
    dtype: Optional[str]
    lanes: Optional[list[int]]
    pad: Optional[float]
    is_read: bool
    is_written: bool


def reads(
    name: str,
    form: str = ANY_VIEW,
    dtype: Optional[str] = None,
    lanes: Optional[list[int]] = None,
    pad: Optional[float] = None,
) -> Operand:
    """An input. The caller may also give a number for it, which fills a tile, or ``None``.

    Args:
        name: Its key among the call's tiles.
        form: What the route needs of it.
        dtype: What to convert it to. By default it keeps its own. A number needs one.
        lanes: For each lane that the route sees, a lane of the input or ``KEEP``. A number needs one.
        pad: What the ``KEEP`` lanes hold.
    """
    return Operand(name, form, dtype, lanes, pad, is_read=True, is_written=False)


def writes(name: str, form: str = ANY_VIEW, dtype: Optional[str] = None, partly: bool = False) -> Operand:
    """An output, which the route writes in ``dtype``. With ``partly``, what the route leaves alone is kept."""
    return Operand(name, form, dtype, lanes=None, pad=None, is_read=partly, is_written=True)


def has_form(tile: Tile, form: str) -> bool:
    if form == ANY_VIEW:
        return True
    tile = flattened(tile)
    if form == ON_LANE_ZERO:
        return starts_on_lane_zero(tile)
    if form == PACKED_ON_LANE_ZERO:
        return has_form(tile, PACKED) and starts_on_lane_zero(tile)
    if form == IN_WORDS:
        return starts_on_lane_zero(tile) and (can_view(tile, nl.int32) or not _would_gain_from_words(tile))
    if form == PACKED:
        return len(tile.shape) == 2 and nl.is_sbuf(tile.buffer) and not tile.is_indirect() and tile.strides[1] == 1
    return form == FLAT and len(tile.shape) == 2


def _would_gain_from_words(tile: Tile) -> bool:
    size = size_of(tile.dtype)
    return size < 4 and tile.shape[1] > FEWEST_TO_REPACK and tile.shape[1] * size % 4 == 0


def is_constant(given: Any) -> bool:
    return given is not None and not isinstance(given, nl.NkiTensor) and not isinstance(given, Blank)


def needs_staging(operand: Operand, given: Any, in_scratch: bool) -> bool:
    """``in_scratch`` says that the tile is another route's scratch, which has every form but ``PRIVATE``."""
    if given is None:
        return False
    if is_constant(given) or operand.form == PRIVATE:
        return True
    if operand.dtype is not None and operand.dtype != given.dtype:
        return True
    if operand.lanes is not None and operand.lanes != lane_range(0, min(len(operand.lanes), given.shape[0])):
        return True
    return not in_scratch and not has_form(given, operand.form)


def _staged_dtype(operand: Operand, given: Any) -> str:
    dtype: str = given.dtype if operand.dtype is None else operand.dtype
    return dtype


def staging_ns(operand: Operand, given: Any, count: int) -> float:
    padding = fill_ns(count) if operand.lanes is not None and KEEP in operand.lanes else 0.0
    return padding + copy_ns(count, _staged_dtype(operand, given)) + WAIT


def take_stage(operand: Operand, given: Any, count: int, scratch: Scratch) -> Any:
    lanes = given.shape[0] if operand.lanes is None else len(operand.lanes)
    return scratch.take(count, _staged_dtype(operand, given), lanes)


def converts_apart(operand: Operand, given: Any) -> bool:
    """Whether staging needs a second tile, because a shuffle cannot convert."""
    if given is None or is_constant(given) or operand.dtype is None or operand.dtype == given.dtype:
        return False
    return not _is_straight(operand, given.shape[0])


def _is_straight(operand: Operand, lanes: int) -> bool:
    """Whether every lane stays in its place, with at most some padding after the last."""
    if operand.lanes is None:
        return True
    return operand.lanes == lane_range(0, lanes) + [KEEP] * max(0, len(operand.lanes) - lanes)


def stage_in(stage: Tile, given: Any, operand: Operand, spare: Tile, engine: nisa.engine) -> None:
    """Fill ``stage`` from what the caller gave. ``spare`` is needed only if ``converts_apart``."""
    if is_constant(given):
        fill(stage, given)
        return
    lanes = given.shape[0]
    if operand.lanes is not None and operand.pad is not None and KEEP in operand.lanes:
        fill(stage, operand.pad)
    if operand.lanes is None or _is_straight(operand, lanes):
        convert(stage[0:lanes], given)
        return
    if given.dtype != stage.dtype:
        convert(spare, given)
        given = spare
    end = len(operand.lanes)
    while end > 0 and operand.lanes[end - 1] == KEEP:
        end -= 1
    if end > 0:
        move(stage[0:end], given, operand.lanes[0:end], engine)
