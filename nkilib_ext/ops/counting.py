"""Counting keys, and listing the flags that are set."""

import nki
import nki.isa as nisa
import nki.language as nl

from .. import block
from ..block.checks import ANY_DTYPE, INTEGERS, check_range
from ..block.histograms import PIECE, add_counts, histogram_shape
from ..block.one_hot import MAX_BINS
from ..block.scratch import Scratch, Tile, private
from ..block.transfers import ahead, dma
from ..chips import LANES
from ..primitives.core.tiles import ceil_div
from .cores import core_count, exchange, is_repeated, meet, share, this_core
from .indices import load_indices, load_padded
from .rows import pieces
from .tensors import check_tensor, output, reshaped

_FLAGS_A_LANE = 1024


@nki.jit
def bincount(keys: Tile, bins: int) -> Tile:
    """How often each of 0 to ``bins - 1`` occurs among the keys. Any other key is left out.

    Args:
        keys: Integers, of any shape.
        bins: 1 to 16,384.

    Returns:
        int32, of shape ``(bins,)``.

    Example:
        tokens_of_each_expert = ops.bincount(experts, 256)

    Cost: about ``sqrt(bins)`` Vector cycles for each 128 keys, whatever their values. Scratch: under 32 KiB a lane.
    """
    check_tensor("ops.bincount", "keys", keys, INTEGERS)
    bins = check_range("ops.bincount", "bins", bins, 1, MAX_BINS)
    result, flat = output((bins,), nl.int32), reshaped(keys, (keys.size,))
    counts = Scratch().full(histogram_shape(bins), 0, nl.int32)
    spans = pieces(share(flat.size, LANES), LANES * PIECE)
    tiles = (load_indices(flat[span.start : span.stop], (LANES, ceil_div(len(span), LANES))) for span in spans)
    for turn, tile in enumerate(ahead(tiles, 1)):
        block.histogram(counts, tile, accumulate=turn > 0)
    if core_count() == 2:
        add_counts(counts, exchange(counts))
    if this_core() == 0:
        block.store(result, counts)
    meet(result)
    return result


@nki.jit
def nonzero(flags: Tile) -> tuple[Tile, Tile]:
    """The flat indices of the flags that are not zero, in order and followed by -1, and their number.

    Args:
        flags: Any shape and dtype. NaN counts as set, and -0.0 does not.

    Returns:
        ``indices``, with one element for each flag, and ``count``, of shape ``(1,)``. Both are int32.

    Example:
        unfinished, how_many = ops.nonzero(is_running)

    Cost: about 40 Vector cycles for each 128 flags, whatever their values. Scratch: under 48 KiB a lane, and on two
    cores up to 4 bytes of HBM a flag.
    """
    check_tensor("ops.nonzero", "flags", flags, ANY_DTYPE)
    flat = reshaped(flags, (flags.size,))
    indices, count = output((flags.size,), nl.int32), output((1,), nl.int32)
    own = share(flat.size, LANES)
    # Core 1 learns only at the end where its list starts, so until then it keeps it aside. So do Trn1's cores, since
    # one's padding must not replace, even for a moment, what the other has finished.
    listed = private((max(1, len(own)),), nl.int32) if this_core() or is_repeated() else indices
    found = _list_flags(listed, flat, own)
    if is_repeated():
        dma(indices, listed)
    if core_count() == 2:
        if this_core():
            _fill(indices, own)
        before = exchange(found)
        meet(indices)
        if this_core() and own:
            dma(indices[nl.ds(before, len(own))], listed)
        add_counts(found, before)
    if this_core() == 0:
        dma(count.reshape((1, 1)), found)
    meet(indices, count)
    return indices, count


def _list_flags(listed: Tile, flat: Tile, span: range) -> Tile:
    """Write the indices for a span of the flags, and then -1 up to its length. Returns their number.

    Each tile's list is stored whole, where the list before it ends, and so over that one's padding.
    """
    scratch = Scratch()
    found = scratch.full((1, 1), 0, nl.int32)
    parts = pieces(span, LANES * _FLAGS_A_LANE)
    tiles = (_load_flags(flat[part.start : part.stop]) for part in parts)
    for part, flags in zip(parts, ahead(tiles, 1), strict=True):
        indices, more = scratch.tile(flags.shape, nl.int32), scratch.tile((1, 1), nl.int32)
        nisa.iota(dst=indices, pattern=[[1, flags.shape[1]]], offset=part.start, channel_multiplier=flags.shape[1])
        block.compact(indices, more, indices, flags, fill=-1)
        first = part.start - span.start
        if first:
            _fill(listed, range(first, first + len(part)))
        block.store(listed[nl.ds(found if first else 0, len(part))], indices)
        add_counts(more, found)
        found = more
    return found


def _load_flags(flat: Tile) -> Tile:
    """In a tile whose width is a power of two, which ``block.compact`` needs to stay on the chip."""
    width = 1 << ((flat.size - 1) // LANES).bit_length()
    flags = Scratch().tile((ceil_div(flat.size, width), width), flat.dtype)
    load_padded(flags, flat, 0)
    return flags


def _fill(flat: Tile, span: range) -> None:
    padding = Scratch().full((LANES, max(1, min(ceil_div(len(span), LANES), _FLAGS_A_LANE))), -1, nl.int32)
    for part in pieces(span, padding.size):
        block.store(flat[part.start : part.stop], padding)
