"""Top-k and top-p sampling: one token for each row of logits.

Searching a whole vocabulary for its k best takes three passes for every eight of them. This kernel takes one pass, to
find the maximum of each block of 16 logits. The k best logits lie in the k blocks with the best maxima, so only those
blocks are searched. The best maxima are found in the same way, from the maxima of their own blocks.
"""

import numpy as np

from nkilib_ext import all_reduce, argmax, broadcast, gather, inclusive_scan, nisa, nki, nl, sort

from .arguments import check_count, check_matrix, check_shape, is_real_number
from .checking import Array, check, normal
from .softmax_steps import HIGHEST, LOWEST
from .tiling import TILE_ROWS, Tile, output, own_row_tiles, padded_for_dma, tile
from .transposes import transposed_exactly

_MOST_CANDIDATES = 64
_MOST_TOKENS = 2**24  # places in a row are held in float32
_BLOCK_BITS = 4
_BLOCK_LENGTH = 2**_BLOCK_BITS
_BLOCKS_A_LANE = 128  # in one load
_SHORT_ROW = 1536  # up to this length, searching all of a row is quicker than choosing blocks first
_BANNED = LOWEST  # stands for -inf and NaN, so that a search can mark with -inf what it has taken


@nki.jit
def sample(logits: Tile, uniform: Tile, temperature: float, k: int, p: float) -> Tile:
    """logits is ``(batch, vocabulary)`` and uniform ``(batch, 1)``, from 0 up to 1. Returns ``(batch, 1)`` int32.

    Takes the k largest logits, the first on a tie, and their softmax at this temperature. Keeps the shortest prefix
    whose probabilities reach p, and renormalises it. Returns the first token whose running sum exceeds ``uniform``,
    or the last that was kept if none does. k is at most 64, and may exceed the vocabulary; 1 is greedy.

    A token of probability 0 is never returned. That is any whose logit is ``-inf``, NaN or the lowest float32, but a
    row of nothing else gives token 0. Logits of ``+inf`` share all the probability.
    """
    check_matrix("sample", "logits", logits)
    batch, vocabulary = logits.shape
    assert vocabulary <= _MOST_TOKENS, f"sample: the vocabulary may have at most 2**24 tokens, got {vocabulary}"
    check_shape("sample", "uniform", uniform, (batch, 1))
    assert is_real_number(temperature) and 0 < float(temperature) <= HIGHEST, (
        f"sample: temperature must be a finite number above 0, got {temperature!r}. For greedy sampling, pass k=1"
    )
    check_count("sample", "k", k, _MOST_CANDIDATES)
    assert is_real_number(p) and 0 < p <= 1, f"sample: p must be a number above 0 and at most 1, got {p!r}"

    result = output((batch, 1), nl.int32)
    tables, uniforms, results = own_row_tiles(logits), own_row_tiles(uniform), own_row_tiles(result)
    for i in range(len(tables)):
        values, tokens = top_of_rows(tables[i], min(int(k), vocabulary))
        draws = tile(values.shape, uniform.dtype)
        broadcast(draws, uniforms[i].permute((1, 0)))
        winner = drawn_lane(weights_of(values, float(temperature)), draws, float(p))
        chosen = tile(winner.shape, nl.int32)
        gather(chosen, src=tokens, lanes=winner)
        nisa.dma_copy(dst=results[i].permute((1, 0)), src=chosen)
    return result


def top_of_rows(table: Tile, k: int) -> tuple[Tile, Tile]:
    """The k largest of each row in HBM, and their places in it. Both are ``(k, rows)``, with the best in lane 0."""
    tables = []
    while table.shape[1] > _SHORT_ROW:
        tables.append(table)
        table = block_maxima(table)
    values, places = search_rows(table, k)
    while len(tables) > 0:
        values, places = search_blocks(tables.pop(), places)
    return values, places


def load_clean(view: Tile, lanes: int) -> Tile:
    """Spread a view evenly over these lanes, in float32, with ``_BANNED`` for -inf and NaN."""
    shape = (lanes, view.size // lanes)
    loaded, allowed, clean = tile(shape, view.dtype), tile(shape, nl.uint16), tile(shape)
    nisa.dma_copy(dst=loaded, src=view)
    nisa.tensor_scalar(dst=allowed, data=loaded, op0=nl.greater, operand0=_BANNED)
    nisa.select_reduce(dst=clean, predicate=allowed, on_true=loaded, on_false=_BANNED)
    return clean


def block_maxima(table: Tile) -> Tile:
    """The maximum of each whole block, in HBM. Where rows are few, each is cut into parts to fill the lanes."""
    rows, blocks = table.shape[0], table.shape[1] // _BLOCK_LENGTH
    maxima = nl.ndarray((rows, blocks), dtype=nl.float32, buffer=nl.private_hbm)
    first = 0
    while first < blocks:
        parts = min(TILE_ROWS // rows, blocks - first)
        run = min(_BLOCKS_A_LANE, (blocks - first) // parts)
        end = first + parts * run
        values = load_clean(table[:, first * _BLOCK_LENGTH : end * _BLOCK_LENGTH], rows * parts)
        largest = tile((rows * parts, run))
        nisa.tensor_reduce(dst=largest, op=nl.maximum, data=values.reshape_dim(1, (run, _BLOCK_LENGTH)), axis=(2,))
        nisa.dma_copy(dst=maxima[:, first:end], src=largest)
        first = end
    return maxima


def search_rows(table: Tile, k: int) -> tuple[Tile, Tile]:
    """``top_of_rows`` for short rows: each lies in one lane, and gives up its best eight at a time."""
    rows, length = table.shape
    left = load_clean(table, rows)
    if length < 8:  # the least that a search takes
        short, left = left, tile((rows, 8))
        nisa.memset(dst=left, value=_BANNED)
        nisa.tensor_copy(dst=left[:, 0:length], src=short, engine=nisa.engine.vector)
    values, places = tile((rows, _MOST_CANDIDATES)), tile((rows, _MOST_CANDIDATES), nl.uint32)
    for first in range(0, k, 8):
        eight = values[:, first : first + 8]
        nisa.max8(dst=eight, src=left)
        nisa.nc_find_index8(dst=places[:, first : first + 8], data=left, vals=eight)
        if first + 8 < k:
            nisa.nc_match_replace8(dst=left, data=left, vals=eight, imm=float("-inf"))
    return transposed_exactly(values[:, 0:k]), transposed_exactly(places[:, 0:k].view(nl.int32))


def search_blocks(table: Tile, best_blocks: Tile) -> tuple[Tile, Tile]:
    """``top_of_rows`` among the k best blocks of each row, and the short block at its end, if it has one."""
    k, rows = best_blocks.shape
    whole, rest = divmod(table.shape[1], _BLOCK_LENGTH)

    # The blocks go back into the row's order, so that the first still wins a tie. Floats sort faster than integers.
    ordered, blocks = tile((k + 1, rows)), tile((k + 1, rows), nl.int32)
    nisa.memset(dst=ordered, value=float(whole))  # the last lane names the short block
    nisa.tensor_copy(dst=ordered[0:k], src=best_blocks, engine=nisa.engine.vector)
    sort(ordered[0:k], tile((k, rows), nl.int32), src=ordered[0:k])
    nisa.tensor_copy(dst=blocks, src=ordered, engine=nisa.engine.vector)

    # Each lane fetches one block of each row, and a trip through HBM lays a row's blocks end to end.
    by_block = table[:, 0 : whole * _BLOCK_LENGTH].reshape_dim(1, (whole, _BLOCK_LENGTH))
    wanted = padded_for_dma(blocks[0:k], filler=0)
    fetched = tile((wanted.shape[0], rows, _BLOCK_LENGTH), table.dtype)
    for row in range(rows):
        nisa.dma_copy(dst=fetched[:, row], src=by_block[row].vector_select(0, wanted[:, row : row + 1]))
    shortlist = nl.ndarray((rows, k * _BLOCK_LENGTH + rest), dtype=table.dtype, buffer=nl.private_hbm)
    listed = shortlist[:, 0 : k * _BLOCK_LENGTH].reshape_dim(1, (k, _BLOCK_LENGTH))
    nisa.dma_copy(dst=listed.permute((1, 0, 2)), src=fetched[0:k])
    if rest > 0:
        nisa.dma_copy(dst=shortlist[:, k * _BLOCK_LENGTH :], src=table[:, whole * _BLOCK_LENGTH :])
    values, places = search_rows(shortlist, k)

    # A place in the shortlist becomes one in the table.
    block = tile((k, rows), nl.int32)
    nisa.tensor_scalar(dst=block, data=places, op0=nl.right_shift, operand0=_BLOCK_BITS)
    gather(block, src=blocks, lanes=block)
    nisa.tensor_scalar(dst=places, data=places, op0=nl.bitwise_and, operand0=_BLOCK_LENGTH - 1)
    nisa.scalar_tensor_tensor(
        dst=places, data=block, op0=nl.multiply, operand0=float(_BLOCK_LENGTH), op1=nl.add, operand1=places
    )
    return values, places


def weights_of(values: Tile, temperature: float) -> Tile:
    """The softmax down each sorted column, before it is divided by its sum."""
    weights, best = tile(values.shape), tile(values.shape)
    nisa.tensor_scalar(dst=weights, data=values, op0=nl.minimum, operand0=HIGHEST)
    broadcast(best, weights)
    nisa.tensor_tensor(dst=weights, data1=weights, data2=best, op=nl.subtract)
    nisa.activation(dst=weights, op=nl.exp, data=weights, scale=min(1 / temperature, HIGHEST))
    nisa.scalar_tensor_tensor(
        dst=weights, data=values, op0=nl.greater, operand0=_BANNED, op1=nl.multiply, operand1=weights
    )
    return weights


def drawn_lane(weights: Tile, draws: Tile, p: float) -> Tile:
    """The lane that each column draws, as ``(1, columns)``. The bounds are scaled, so that nothing is divided."""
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
    lane = tile((1, shape[1]), nl.int32)
    argmax(tile((1, shape[1])), lane, passes)
    return lane


def reference(logits: Array, uniform: Array, temperature: float, k: int, p: float) -> Array:
    limits = np.finfo(np.float32)
    tokens = np.zeros((len(logits), 1), np.int32)
    for i, row in enumerate(logits.astype(np.float64)):
        allowed = np.flatnonzero(row > limits.min)
        if len(allowed) == 0:
            continue
        best = allowed[np.argsort(-row[allowed], kind="stable")[:k]]
        values = np.minimum(row[best], limits.max)
        with np.errstate(over="ignore"):
            sums = np.cumsum(np.exp((values - values[0]) / temperature))
        kept = sums[: np.argmax(sums >= p * sums[-1]) + 1]
        tokens[i] = best[np.searchsorted(kept[:-1], float(uniform[i, 0]) * kept[-1], side="right")]
    return tokens


if __name__ == "__main__":
    check(sample, reference, 3 * normal(4, 50257), np.linspace(0.1, 0.99, 4, dtype=np.float32)[:, None], 0.8, 50, 0.9)
