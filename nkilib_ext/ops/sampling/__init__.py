"""Sampling tokens from logits.

Nearly every draw is decided among a row's best few hundred tokens, and ``candidates`` makes those. It flags the rest,
for which a run-time branch searches the whole row, in ``vocabulary``. Many short rows go there at once.
"""

import functools
import math
from typing import cast

import nki
import nki.isa as nisa
import nki.language as nl

from ...block.checks import FLOATS, INTEGERS, check_range
from ...block.ordering.best import MAX_K, Job, first_of_rows, plan
from ...block.ordering.words import MAX_INDICES
from ...block.ordering.workspace import Workspace
from ...block.scratch import Tile, private
from ...block.transfers import ahead, dma
from ...chips import LANES
from ...primitives.core.checks import is_number
from ...primitives.core.tiles import ceil_div
from ..cores import share, shares
from ..reductions import argmax
from ..rows import pieces
from ..tensors import check_tensor, drafts, output, reshaped
from .candidates import Candidates
from .settings import LARGEST, SMALLEST, Setting, Settings
from .vocabulary import LONGEST, Layout, draw_from_all, drawing_ns, sum_parts

_NAME = "ops.sample"
_USUAL_CANDIDATES = 256


@nki.jit
def sample(
    logits: Tile,
    uniform: Tile,
    temperature: Tile | float = 1.0,
    top_k: Tile | int = 0,
    top_p: Tile | float = 1.0,
    min_p: Tile | float = 0.0,
) -> Tile:
    """Draws one token from each row of logits. Each setting is a number, or a tensor with a value for every row.

    The tokens are ranked as by ``topk``. The first ``top_k`` are kept, and get their softmax at ``temperature``. Of
    those the shortest prefix that reaches ``top_p`` is kept, less the tokens below ``min_p`` times the likeliest. The
    result is the first whose running sum exceeds ``uniform`` times the total. The sums are float32.

    A token of probability 0 is never drawn, which includes any whose logit is -inf or NaN. A row of nothing else gives
    token 0. Logits of +inf share all the probability. In a tensor, a setting out of range counts as the nearest in
    range, and NaN as the default, or as a ``uniform`` of 0.

    Args:
        logits: Floats, of shape ``(batch, vocabulary)`` or with any other leading axes. The vocabulary may have 2^20
            tokens, or 2^24 if ``top_k`` is a number from 1 to 2048.
        uniform: Floats from 0 up to 1, in ``logits``' shape with a last axis of 1. A setting's tensor has this shape.
        temperature: 0 or more, and 0 takes the likeliest token.
        top_k: An integer. 0 keeps all the tokens.
        top_p: From 0, which keeps one token, to 1.
        min_p: From 0 to 1.

    Returns:
        int32 tokens, in ``uniform``'s shape.

    Example:
        tokens = ops.sample(logits, uniform, temperature=0.8, top_p=top_p_of_each_request)

    Cost: about 7 us more than ``topk``, if ``top_k`` is a number from 1 to 2048. Otherwise that of the best 256 and one
    more pass. A row that those do not decide then takes 16 passes for the draw and for each of ``top_k`` and ``top_p``,
    or 32 in float32. So does every row whose ``top_k`` keeps more than 256 tokens, but not all.
    """
    check_tensor(_NAME, "logits", logits, FLOATS)
    batch, vocabulary = logits.size // logits.shape[-1], logits.shape[-1]
    settings = Settings(
        vocabulary,
        _checked_tensor("uniform", uniform, logits, FLOATS),
        _checked("temperature", temperature, logits, math.inf),
        _checked_tensor("top_k", top_k, logits, INTEGERS)
        if isinstance(top_k, nl.NkiTensor)
        else check_range(_NAME, "top_k", top_k, 0, 2**31 - 1),
        _checked("top_p", top_p, logits, 1),
        _checked("min_p", min_p, logits, 1),
    )
    count = _fixed_count(settings)
    assert vocabulary <= (MAX_INDICES if count else LONGEST), (
        f"{_NAME}: the vocabulary may have {LONGEST} tokens, or {MAX_INDICES} if top_k is a number from 1 to {MAX_K}, "
        f"got logits of shape {tuple(logits.shape)}"
    )
    if count == 1:
        return cast(Tile, argmax(logits, -1))
    result, logits = output(uniform.shape, nl.int32), reshaped(logits, (batch, vocabulary))
    with drafts(result) as (draft,):
        tokens = reshaped(draft, (batch, 1))
        if _is_search_quicker(logits, settings, count):
            layout = Layout.of(len(shares(batch)[0]), vocabulary)
            for rows in _own_tiles(batch, layout.rows):
                dma(tokens[rows], draw_from_all(logits, rows, settings, layout, Workspace()))
        elif count:
            _draw(tokens, logits, settings, count, None)
        else:
            _draw_and_check(tokens, logits, settings)
    return result


def _checked_tensor(role: str, tensor: Tile, logits: Tile, dtypes: tuple[str, ...]) -> Tile:
    check_tensor(_NAME, role, tensor, dtypes)
    shape = (*logits.shape[:-1], 1)
    assert tuple(tensor.shape) == shape, f"{_NAME}: {role} must have shape {shape}, got {tuple(tensor.shape)}"
    return tensor


def _checked(role: str, setting: Setting, logits: Tile, highest: float) -> Setting:
    if isinstance(setting, nl.NkiTensor):
        return _checked_tensor(role, setting, logits, FLOATS)
    assert is_number(setting) and not isinstance(setting, bool) and 0 <= setting <= highest, (
        f"{_NAME}: {role} must be a tensor, or a number from 0 to {highest}, got {setting!r}"
    )
    return min(max(float(setting), SMALLEST), LARGEST) if setting else 0.0


def _fixed_count(settings: Settings) -> int | None:
    """How many candidates decide every draw, if that is known now and ``topk`` can find so many."""
    if not isinstance(settings.temperature, nl.NkiTensor) and settings.temperature == 0:
        return 1
    if not isinstance(settings.top_k, nl.NkiTensor) and 0 < settings.top_k <= MAX_K:
        return min(int(settings.top_k), settings.vocabulary)
    return settings.vocabulary if settings.vocabulary <= _USUAL_CANDIDATES else None


def _is_search_quicker(logits: Tile, settings: Settings, count: int | None) -> bool:
    """As it is for many short rows, which share every step of a search of the whole vocabulary."""
    rows = len(shares(logits.shape[0])[0])
    ns = plan(Job(rows, settings.vocabulary, count or _USUAL_CANDIDATES, logits.dtype, True, False, True)).ns
    return drawing_ns(rows, settings, logits.dtype) < (ns if count else 1.3 * ns)  # for the sums, and the second tries


def _own_tiles(batch: int, size: int) -> list[slice]:
    """This core's rows, so many at a time."""
    return [slice(each.start, each.stop) for each in pieces(share(batch), size)]


def _draw(tokens: Tile, logits: Tile, settings: Settings, count: int, doubts: "_Doubts | None") -> None:
    """From the best ``count`` of each row."""
    batch, work = logits.shape[0], Workspace()
    tiles = _own_tiles(batch, LANES)
    prepared = ahead((settings.columns(rows, work) for rows in tiles), 1)
    best = private((batch, count), logits.dtype), private((batch, count), nl.int32)
    first_of_rows(*best, logits, True, shares(batch), work, signed=False)
    for rows, columns in zip(tiles, prepared, strict=True):
        candidates = Candidates(_load(best[0][rows], work), _load(best[1][rows], work), columns, work)
        if doubts is None:
            dma(tokens[rows], candidates.draw())
        else:
            parts = _load(doubts.parts[rows], work)
            drawn, flags = candidates.try_to_draw(parts[:, :, 0], parts[:, :, 1], settings.vocabulary)
            dma(tokens[rows], drawn)
            doubts.note(rows, flags, work)


def _load(tensor: Tile, work: Workspace, dtype: str = nl.float32) -> Tile:
    tile = work.tile(tensor.shape, dtype)
    dma(tile, tensor)
    return tile


class _Doubts:
    """What it takes to tell whether the candidates decide a draw, and the rows where they do not."""

    def __init__(self, batch: int, layout: Layout, work: Workspace) -> None:
        self.parts, self.flags = private((batch, layout.parts, 2), nl.float32), private((batch, 1), nl.uint32)
        self.any = work.full((1, 1), 0, nl.int32)

    def note(self, rows: slice, flags: Tile, work: Workspace) -> None:
        dma(self.flags[rows], flags)
        count = work.next_bank()[0:1, 0:1]
        numbers = work.copy(flags, nl.bfloat16)
        nisa.nc_matmul(dst=count, stationary=numbers, moving=numbers, accumulate=False)
        work.pair(self.any, nl.maximum, count, out=self.any)


def _draw_and_check(tokens: Tile, logits: Tile, settings: Settings) -> None:
    batch, work = logits.shape[0], Workspace()
    largest_share = len(shares(batch)[0])
    layout = Layout.of(largest_share, settings.vocabulary)
    tiles, doubts = _own_tiles(batch, layout.rows), _Doubts(batch, layout, work)
    loads = ((layout.load(logits[rows], work), settings.scale(rows, work, layout.parts)) for rows in tiles)
    for rows, (loaded, scale) in zip(tiles, ahead(loads, 1 if layout.columns <= 4096 else 0), strict=True):
        sum_parts(doubts.parts[rows], loaded, scale, work)
    _draw(tokens, logits, settings, _USUAL_CANDIDATES, doubts)

    def draw_again(rows: slice | None) -> None:
        """Rows that were decided keep their tokens, so that none depends on its neighbours in the batch."""
        if rows is not None:
            work = Workspace()
            drawn, flags = _load(tokens[rows], work, nl.int32), _load(doubts.flags[rows], work, nl.uint32)
            nisa.tensor_copy_predicated(drawn, draw_from_all(logits, rows, settings, layout, work), flags)
            dma(tokens[rows], drawn)

    def check_each_tile() -> None:
        work = Workspace()
        for turn in range(ceil_div(largest_share, layout.rows)):  # core 1 may have fewer, but takes every branch
            rows, flag = tiles[turn] if turn < len(tiles) else None, work.full((1, 1), 0, nl.int32)
            if rows is not None:
                work.reduce(_load(doubts.flags[rows].permute((1, 0)), work), nl.maximum, out=flag)
            work.branch(flag, functools.partial(draw_again, rows))

    work.branch(doubts.any, check_each_tile)
