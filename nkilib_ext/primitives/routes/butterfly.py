"""The default engine's reduction of one piece.

One tree serves each shape of groups, whichever way it is evaluated: neighbours pair up, then pairs, up to aligned
blocks of at most 32 lanes; then the second half of a group's blocks is folded onto the first until one is left.
"""

from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ..core.combine import BITWISE, Operator, combine_with, half_of, load, trade_halves, worth_halving, xor_partners
from ..core.copies import column_to_rows, copy, repeat, transpose
from ..core.dtypes import FLOATS, HALF_FLOATS, WORD_INTEGERS
from ..core.groups import Groups
from ..core.scratch import Scratch, typed
from ..core.tiles import columns, starts_on_lane_zero
from ..core.types import KEEP, LANES, QUADRANT, Tile, ceil_div, round_up
from ..router import route_apart


@dataclass
class Tree(nl.NKIObject):
    groups: Groups
    operator: Operator
    everywhere: bool  # whether every lane gets its group's result
    block: int
    lanes: int  # padded with the identity: to whole blocks, and a lone group to a power of two
    width: int  # of a group, padded likewise
    # Three runs of scratch words, each as wide as the piece
    sums: Tile
    spare: Tile
    result: Tile


def butterfly_words(count: int, flat: bool) -> int:
    """The scratch that a piece of this many columns takes. A dst that is not 2-D is assembled there too."""
    return (3 if flat else 4) * round_up(count, LANES)


def butterfly(dst: Tile, src: Tile, groups: Groups, operator: Operator, everywhere: bool, scratch: Scratch) -> None:
    used = scratch.used
    count = columns(src)
    words = round_up(count, LANES)
    block = groups.block(QUADRANT)
    lanes = groups.block(LANES) if groups.count == 1 else round_up(groups.lanes, block)
    width = lanes if groups.count == 1 else groups.width
    sums = scratch.take_words(words)
    spare = scratch.take_words(words)
    tree = Tree(groups, operator, everywhere, block, lanes, width, sums, spare, scratch.take_words(words))
    target = dst if len(dst.shape) == 2 else scratch.take(count, dst.dtype)[0 : dst.shape[0]]

    # The first tensor_tensor widens a 16-bit float for nothing.
    ready = src.dtype == operator.dtype or src.dtype in HALF_FLOATS
    ready = ready and len(src.shape) == 2 and groups.lanes == lanes and not groups.is_masked()
    if _pays_to_transpose(tree, count):
        _along_lanes(target, src if ready else load(sums, spare, src, groups.active, lanes, operator), tree)
    elif ready and starts_on_lane_zero(src) and lanes % QUADRANT == 0:
        _across_lanes(target, src, False, tree)
    else:
        _across_lanes(target, load(sums, spare, src, groups.active, lanes, operator), True, tree)
    if len(dst.shape) > 2:
        copy(dst, target)
    scratch.used = used


def _has_reduce_instruction(operator: Operator) -> bool:
    """tensor_reduce adds in an unknown order, and computes in float32."""
    return operator.op in BITWISE or not (operator.depends_on_order() or operator.dtype in WORD_INTEGERS)


def _pays_to_transpose(tree: Tree, count: int) -> bool:
    if tree.groups.count > 1 or tree.lanes < 8:
        return False
    return count <= (LANES if tree.lanes >= QUADRANT and _has_reduce_instruction(tree.operator) else QUADRANT)


def _along_lanes(dst: Tile, values: Tile, tree: Tree) -> None:
    """A narrow tile is transposed, so that each of its columns is reduced within one lane."""
    operator = tree.operator
    count = values.shape[1]
    rows = typed(tree.spare, tree.lanes, values.dtype)[0:count]
    transpose(rows, values[0 : tree.lanes])
    column = typed(tree.sums, 1, operator.result_dtype(dst))[0:count]
    if _has_reduce_instruction(operator):
        nisa.tensor_reduce(dst=column, op=operator.op, data=rows, axis=1)
    else:
        levels = typed(tree.result, tree.lanes, operator.dtype)[0:count]
        size = tree.lanes
        while size > 1:
            half = size // 2
            sums = column if half == 1 else levels[:, half:size]
            if size > tree.lanes // tree.block:
                operator.combine(sums, rows[:, 0:size:2], rows[:, 1:size:2])
            else:
                operator.combine(sums, rows[:, 0:half], rows[:, half:size])
            rows = sums
            size = half
    column_to_rows(dst, column.view(dst.dtype))


def _across_lanes(dst: Tile, values: Tile, in_scratch: bool, tree: Tree) -> None:
    operator = tree.operator
    bits = []
    bit = 1
    while bit < tree.block:
        bits.append(bit)
        bit *= 2
    folds = _folds(tree)
    steps = len(bits) + len(folds)
    counts = _halvings(values.shape[1], operator.dtype, len(bits) if steps > 1 else 0)
    halvings = len(counts) - 1

    # An integer result in PSUM, or of the other signedness, would be computed in float32.
    exact = dst.dtype in FLOATS or (dst.dtype == operator.dtype and nl.is_sbuf(dst.buffer))
    direct = exact and halvings == 0 and (tree.everywhere or tree.groups.count == 1)
    result = dst if direct else typed(tree.result, counts[halvings], operator.result_dtype(dst))[0 : tree.lanes]
    if steps == 0:
        copy(result, values[0 : result.shape[0]])
    for step in range(steps):
        count = counts[min(step + 1, halvings)]
        lanes = values.shape[0] if step < len(bits) else len(folds[step - len(bits)].partners)
        sums = typed(tree.sums, count, operator.dtype)[0:lanes]
        out = sums if step < steps - 1 else result[0 : min(lanes, result.shape[0])]
        if step < halvings:
            halves = typed(tree.spare, 2 * count, values.dtype)[0:lanes]
            low = sums if in_scratch else halves[:, count:]
            trade_halves(low, halves[:, 0:count], values[:, 0:count], values[:, count:], bits[step], in_scratch)
            operator.combine(out, low, halves[:, 0:count])
        elif step < len(bits):
            combine_with(out, values, xor_partners(lanes, bits[step]), False, tree.spare, operator)
        else:
            fold = folds[step - len(bits)]
            combine_with(out, values, fold.partners, fold.pad, tree.spare, operator)
        values = sums
        in_scratch = True

    if tree.everywhere:
        _spread(result, tree)
    if not direct:
        _gather(dst, result.view(dst.dtype), counts, tree)


def _halvings(count: int, dtype: str, limit: int) -> list[int]:
    """The columns before the first round, and after each round that halves them."""
    counts = [count]
    # Every halving doubles the instructions of the final gather, so the later ones must save more.
    while len(counts) <= limit and worth_halving(count if len(counts) <= 3 else count // 2, dtype):
        count = half_of(count)
        counts.append(count)
    return counts


@dataclass
class Fold(nl.NKIObject):
    partners: list[int]
    pad: bool  # whether some lane that is still needed has no partner


def _folds(tree: Tree) -> list[Fold]:
    folds = []
    size = tree.width
    last_start = (tree.groups.count - 1) * tree.width
    while size > tree.block:
        kept = ceil_div(size // tree.block, 2) * tree.block
        fold = Fold([], False)
        for lane in range(min(last_start + kept, tree.lanes)):
            place = lane % tree.width
            paired = place + kept < size and lane + kept < tree.lanes
            fold.partners.append(lane + kept if paired else KEEP)
            fold.pad = fold.pad or (place < kept and not paired)
        folds.append(fold)
        size = kept
    return folds


def _spread(result: Tile, tree: Tree) -> None:
    """Copy each group's first block over its others."""
    if tree.groups.count == 1:
        repeat(result, QUADRANT)
        return
    lanes = []
    for lane in range(result.shape[0]):
        place = lane % tree.width
        lanes.append(KEEP if place < tree.block else lane - place + place % tree.block)
    route_apart(result, result, lanes)


def _gather(dst: Tile, result: Tile, counts: list[int], tree: Tree) -> None:
    """After the halvings, the low bits of a lane's number say which columns it holds."""
    starts = [0]
    ends = [counts[0]]
    for half in counts[1:]:
        for i in range(len(starts)):
            starts.append(min(starts[i] + half, ends[i]))
            ends.append(ends[i])
            ends[i] = starts[len(starts) - 1]
    for i in range(len(starts)):
        lanes = []
        for lane in range(dst.shape[0]):
            lanes.append((lane - lane % len(starts) if tree.everywhere else lane * tree.width) + i)
        if starts[i] < ends[i]:
            route_apart(dst[:, starts[i] : ends[i]], result[:, 0 : ends[i] - starts[i]], lanes)
