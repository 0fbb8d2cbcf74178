"""Top-k and top-p sampling: one token for each row of logits.

Searching a whole vocabulary for its k best takes three passes for every eight of them. This kernel takes one pass, to
find the maximum of each block of 16 logits. The k best logits lie in the k blocks with the best maxima, so only those
blocks are searched. The best maxima are found in the same way, from the maxima of their own blocks.
"""

import math

import numpy as np

from nkilib_ext import all_reduce, broadcast, exclusive_scan, inclusive_scan, nisa, nki, nl, reduce, where

from .arguments import check_count, check_matrix, check_shape, is_number_within
from .checking import Array, check, normal
from .lookups import looked_up
from .softmax_steps import HIGHEST
from .tiling import TILE_ROWS, Tile, load, output, own_row_tiles, padded_for_dma, tile, without_nan
from .transposes import transposed_exactly

_ABOVE_ZERO = math.ulp(0)
_MOST_CANDIDATES = 64
_MOST_TOKENS = 2**24  # places in a row are held in float32
_BLOCK_BITS = 4
_BLOCK_LENGTH = 2**_BLOCK_BITS
_BLOCKS_A_LANE = 128  # in one load
_SHORT_ROW = 1536  # up to this length, searching all of a row is quicker than choosing blocks first


@nki.jit
def sample(logits: Tile, uniform: Tile, temperature: float, k: int, p: float) -> Tile:
    """logits is ``(batch, vocabulary)`` and uniform ``(batch, 1)``, from 0 up to 1. Returns ``(batch, 1)`` int32.

    Takes the k largest logits, the first on a tie, and their softmax at this temperature. Keeps the shortest prefix
    whose probabilities reach p, and renormalises it. Returns the first token whose running sum exceeds ``uniform``,
    or the last that was kept if none does. k is at most 64, and may exceed the vocabulary; 1 is greedy.

    A token of probability 0 is never returned. That is any whose logit is ``-inf`` or NaN, but a row of nothing else
    gives token 0. Logits of ``+inf`` share all the probability.
    """
    check_matrix("sample", "logits", logits)
    batch, vocabulary = logits.shape
    assert vocabulary <= _MOST_TOKENS, f"sample: the vocabulary may have at most 2**24 tokens, got {vocabulary}"
    check_shape("sample", "uniform", uniform, (batch, 1))
    assert is_number_within(temperature, _ABOVE_ZERO, HIGHEST), (
        f"sample: temperature must be a finite number above 0, got {temperature!r}. For greedy sampling, pass k=1"
    )
    check_count("sample", "k", k, _MOST_CANDIDATES)
    assert is_number_within(p, _ABOVE_ZERO, 1), f"sample: p must be a number above 0 and at most 1, got {p!r}"

    result = output((batch, 1), nl.int32)
    for table, numbers, store in zip(*map(own_row_tiles, (logits, uniform, result)), strict=True):
        values, places = top_of_rows(table, min(int(k), vocabulary))
        values, tokens = transposed_exactly(values), transposed_exactly(if_possible(places, values))
        draws = tile(values.shape, uniform.dtype)
        broadcast(draws, numbers.permute((1, 0)))
        is_drawn = drawn_lane(weights_of(values, float(temperature)), draws, float(p))
        nisa.tensor_tensor(dst=tokens, data1=tokens, data2=is_drawn, op=nl.multiply)
        token, chosen = tile((1, table.shape[0])), tile((1, table.shape[0]), nl.int32)
        reduce(token, tokens, nl.maximum)
        nisa.tensor_copy(dst=chosen, src=token, engine=nisa.engine.vector)
        nisa.dma_copy(dst=store.permute((1, 0)), src=chosen)
    return result


def top_of_rows(table: Tile, k: int) -> tuple[Tile, Tile]:
    """The k largest of each row in HBM, and their places in it. Both are ``(rows, k)``, with the best first.

    A search marks with ``-inf`` what it has taken, so the place of a ``-inf`` means nothing.
    """
    if table.shape[1] <= _SHORT_ROW:
        return search_rows(without_nan(load(table), nl.float32), k)
    return search_blocks(table, *top_of_rows(block_maxima(table), k))


def if_possible(numbers: Tile, values: Tile) -> Tile:
    """The numbers in float32, with 0 wherever the value is ``-inf``."""
    kept = tile(numbers.shape)
    nisa.scalar_tensor_tensor(
        dst=kept, data=values, op0=nl.greater, operand0=-math.inf, op1=nl.multiply, operand1=numbers
    )
    return kept


def block_maxima(table: Tile) -> Tile:
    """The maximum of each whole block, in HBM. Where rows are few, each is cut into parts to fill the lanes."""
    rows, blocks = table.shape[0], table.shape[1] // _BLOCK_LENGTH
    maxima = nl.ndarray((rows, blocks), dtype=nl.float32, buffer=nl.private_hbm)
    first = 0
    while first < blocks:
        parts = min(TILE_ROWS // rows, blocks - first)
        run = min(_BLOCKS_A_LANE, (blocks - first) // parts)
        end = first + parts * run
        shape = (rows * parts, run * _BLOCK_LENGTH)
        loaded, is_number, values = tile(shape, table.dtype), tile(shape, nl.uint16), tile(shape)
        nisa.dma_copy(dst=loaded, src=table[:, first * _BLOCK_LENGTH : end * _BLOCK_LENGTH])
        # As `without_nan`, but this comparison takes half as long, and it is a pass over all the logits.
        nisa.tensor_scalar(dst=is_number, data=loaded, op0=nl.greater_equal, operand0=-math.inf)
        nisa.select_reduce(dst=values, predicate=is_number, on_true=loaded, on_false=-math.inf)
        largest = tile((rows * parts, run))
        nisa.tensor_reduce(dst=largest, op=nl.maximum, data=values.reshape_dim(1, (run, _BLOCK_LENGTH)), axis=(2,))
        nisa.dma_copy(dst=maxima[:, first:end], src=largest)
        first = end
    return maxima


def search_rows(left: Tile, k: int) -> tuple[Tile, Tile]:
    """``top_of_rows`` for short rows in SBUF, which it overwrites."""
    places = tile((left.shape[0], _MOST_CANDIDATES), nl.uint32)
    return take_largest(left, k, places), places[:, 0:k]


def take_largest(left: Tile, k: int, places: Tile | None = None) -> Tile:
    """Each lane gives up its best eight at a time. ``places`` gets where they were."""
    rows, length = left.shape
    if length < 8:  # the least that a search takes
        short, left = left, tile((rows, 8))
        nisa.memset(dst=left, value=-math.inf)
        nisa.tensor_copy(dst=left[:, 0:length], src=short, engine=nisa.engine.vector)
    values = tile((rows, _MOST_CANDIDATES))
    for first in range(0, k, 8):
        eight = values[:, first : first + 8]
        nisa.max8(dst=eight, src=left)
        if places is not None:
            nisa.nc_find_index8(dst=places[:, first : first + 8], data=left, vals=eight)
        if first + 8 < k:
            nisa.nc_match_replace8(dst=left, data=left, vals=eight, imm=-math.inf)
    return values[:, 0:k]


def in_row_order(best_blocks: Tile, maxima: Tile, end: int) -> Tile:
    """The blocks in rising order, so that the first still wins a tie. Those of ``-inf`` and one more become ``end``."""
    rows, k = best_blocks.shape
    to_end, blocks = tile((rows, k)), tile((rows, k + 1))
    nisa.tensor_scalar(dst=to_end, data=best_blocks, op0=nl.subtract, operand0=float(end), reverse0=True)
    falling = take_largest(if_possible(to_end, maxima), k)
    nisa.memset(dst=blocks, value=float(end))
    nisa.tensor_tensor(dst=blocks[:, 0:k], data1=blocks[:, 0:k], data2=falling, op=nl.subtract)
    return blocks


def search_blocks(table: Tile, maxima: Tile, best_blocks: Tile) -> tuple[Tile, Tile]:
    """``top_of_rows`` among the k best blocks of each row, and the short block at its end, if it has one."""
    rows, k = best_blocks.shape
    whole, rest = divmod(table.shape[1], _BLOCK_LENGTH)
    blocks = in_row_order(best_blocks, maxima, end=whole)

    # Each lane fetches one block of each row, and a trip through HBM lays a row's blocks end to end.
    by_block = table[:, 0 : whole * _BLOCK_LENGTH].reshape_dim(1, (whole, _BLOCK_LENGTH))
    in_range = tile((rows, k), nl.int32)
    nisa.tensor_scalar(dst=in_range, data=blocks[:, 0:k], op0=nl.minimum, operand0=whole - 1.0)
    wanted = padded_for_dma(transposed_exactly(in_range), filler=0)
    fetched = tile((wanted.shape[0], rows, _BLOCK_LENGTH), table.dtype)
    for row in range(rows):
        nisa.dma_copy(dst=fetched[:, row], src=by_block[row].vector_select(0, wanted[:, row : row + 1]))
    shortlist = nl.ndarray((rows, k * _BLOCK_LENGTH + rest), dtype=table.dtype, buffer=nl.private_hbm)
    listed = shortlist[:, 0 : k * _BLOCK_LENGTH].reshape_dim(1, (k, _BLOCK_LENGTH))
    nisa.dma_copy(dst=listed.permute((1, 0, 2)), src=fetched[0:k])
    if rest > 0:
        nisa.dma_copy(dst=shortlist[:, k * _BLOCK_LENGTH :], src=table[:, whole * _BLOCK_LENGTH :])
    left = without_nan(load(shortlist), nl.float32)

    # What was fetched in place of a block of -inf must not be found, so its ceiling is -inf and the others' +inf.
    ceilings, listed = tile((rows, k)), left[:, 0 : k * _BLOCK_LENGTH].reshape_dim(1, (k, _BLOCK_LENGTH))
    nisa.tensor_scalar(dst=ceilings, data=maxima, op0=nl.greater, operand0=-math.inf, op1=nl.subtract, operand1=0.5)
    nisa.tensor_scalar(dst=ceilings, data=ceilings, op0=nl.multiply, operand0=math.inf)
    nisa.tensor_tensor(
        dst=listed, data1=listed, data2=ceilings.expand_dim(2).broadcast(2, _BLOCK_LENGTH), op=nl.minimum
    )
    values, places = search_rows(left, k)

    # A place in the shortlist becomes one in the table.
    block, in_table = tile((rows, k), nl.uint32), tile((rows, k))
    nisa.tensor_scalar(dst=block, data=places, op0=nl.right_shift, operand0=_BLOCK_BITS)
    nisa.tensor_scalar(dst=places, data=places, op0=nl.bitwise_and, operand0=_BLOCK_LENGTH - 1)
    starts = looked_up(blocks, block)
    nisa.scalar_tensor_tensor(
        dst=in_table, data=starts, op0=nl.multiply, operand0=float(_BLOCK_LENGTH), op1=nl.add, operand1=places
    )
    return values, in_table


def weights_of(values: Tile, temperature: float) -> Tile:
    """The softmax down each sorted column, before it is divided by its sum. A column of ``-inf`` gets equal weights."""
    weights, best, is_below = tile(values.shape), tile(values.shape), tile(values.shape, nl.uint16)
    broadcast(best, values)
    nisa.tensor_tensor(dst=is_below, data1=values, data2=best, op=nl.less)
    shrink = 0.5 if temperature > 1 else 1.0  # so that no gap overflows that would still leave a weight
    nisa.tensor_scalar(dst=best, data=best, op0=nl.multiply, operand0=shrink)
    nisa.scalar_tensor_tensor(
        dst=weights, data=values, op0=nl.multiply, operand0=shrink, op1=nl.subtract, operand1=best
    )
    where(weights, is_below, weights, 0.0)  # an infinity less itself was NaN
    root = min((shrink * temperature) ** -0.5, HIGHEST)  # its square may be beyond float32
    nisa.tensor_scalar(dst=weights, data=weights, op0=nl.multiply, operand0=root, op1=nl.multiply, operand1=root)
    nisa.activation(dst=weights, op=nl.exp, data=weights)
    return weights


def drawn_lane(weights: Tile, draws: Tile, p: float) -> Tile:
    """Flags the lane that each column draws. The bounds are scaled, so that nothing is divided."""
    shape = weights.shape
    sums, total, kept, passes = tile(shape), tile(shape), tile(shape), tile(shape)
    inclusive_scan(sums, weights, nl.add)
    # A scan adds in a tree, so its sums may rise by a rounding even where the weight is 0. Those lanes must not pass.
    nisa.scalar_tensor_tensor(dst=sums, data=weights, op0=nl.greater, operand0=0.0, op1=nl.multiply, operand1=sums)

    # The prefix ends at the first sum that reaches p, and that sum is what it keeps of the total.
    all_reduce(total, sums, nl.maximum)
    nisa.scalar_tensor_tensor(dst=passes, data=total, op0=nl.multiply, operand0=p, op1=nl.less_equal, operand1=sums)
    all_reduce(kept, sums, nl.minimum, mask=passes)

    # A lane passes if its sum exceeds the draw, or if it ends the prefix. The first to pass is drawn.
    is_last = tile(shape)
    nisa.tensor_tensor(dst=is_last, data1=sums, data2=kept, op=nl.greater_equal)
    nisa.tensor_tensor(dst=kept, data1=kept, data2=draws, op=nl.multiply)
    nisa.tensor_tensor(dst=passes, data1=sums, data2=kept, op=nl.greater)
    nisa.tensor_tensor(dst=passes, data1=passes, data2=is_last, op=nl.maximum)
    earlier = tile(shape)
    exclusive_scan(earlier, passes, nl.add)
    nisa.scalar_tensor_tensor(dst=passes, data=earlier, op0=nl.equal, operand0=0.0, op1=nl.multiply, operand1=passes)
    return passes


def reference(logits: Array, uniform: Array, temperature: float, k: int, p: float) -> Array:
    tokens = np.zeros((len(logits), 1), np.int32)
    for i, row in enumerate(logits.astype(np.float64)):
        allowed = np.flatnonzero(row > -np.inf)
        if len(allowed) == 0:
            continue
        best = allowed[np.argsort(-row[allowed], kind="stable")[:k]]
        values = np.minimum(row[best], 1e300)
        with np.errstate(over="ignore"):
            sums = np.cumsum(np.exp((values - values[0]) / temperature))
        kept = sums[: np.argmax(sums >= p * sums[-1]) + 1]
        tokens[i] = best[np.searchsorted(kept[:-1], float(uniform[i, 0]) * kept[-1], side="right")]
    return tokens


if __name__ == "__main__":
    check(sample, reference, 3 * normal(4, 50257), np.linspace(0.1, 0.99, 4, dtype=np.float32)[:, None], 0.8, 50, 0.9)
