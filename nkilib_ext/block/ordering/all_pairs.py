"""Orders a few short rows by comparing every pair of their elements.

An element's rank is the number that come before it. That is far more work than a sorting network does, but it takes
few instructions, and each keeps all the lanes busy. One-hot matmuls then take the elements to their ranks.
"""

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ...primitives.core.copies import evict, fill
from ...primitives.core.operators import Op
from ...primitives.core.tiles import ceil_div, spans, split
from ..operators import SCALAR, VECTOR, is_trn1
from ..scratch import BANK, Tile
from ..transfers import dma
from .transfers import interleaved_parts
from .words import Format, Words, replace_nan, worst
from .workspace import Workspace, repeated

LONGEST = 3072
_MOST_ROWS, _MOST_COLUMNS = 16, 32  # that share their small instructions


def rows_at_once(columns: int) -> int:
    return max(1, min(_MOST_ROWS, _MOST_COLUMNS // columns))


def ranking_ns(rows: int, length: int) -> float:
    """Roughly, on Trn2."""
    columns = ceil_div(length, LANES)
    return 7000 + rows * (500 + columns * (580 + 0.55 * length)) + 450 * columns


def rank_rows(values: Tile, indices: Tile, src: Tile, descending: bool, work: Workspace) -> None:
    """All three are matrices in HBM with the same rows. The outputs' width is k."""
    (rows, length), form = src.shape, Format(src.dtype, descending)
    columns = ceil_div(length, LANES)
    for some in spans(rows, rows_at_once(columns)):
        with work.scope():
            shape = (ceil_div(length, columns), some.stop - some.start, columns)
            loaded, words = work.tile(shape, src.dtype), work.tile((shape[0], 2, *shape[1:]))
            if length % columns:
                fill(loaded, worst(src.dtype, descending))
            for on_chip, in_hbm in interleaved_parts(loaded, src[some]):
                dma(on_chip, in_hbm)
            replace_nan(loaded, descending, work)
            form.encode([words[:, 0], words[:, 1]], loaded, work.iota(shape, (columns, 0, 1), dtype=nl.uint32), work)
            store_by_rank(values[some], indices[some], words, ranks_of(words, work), form, work)


def on_every_lane(words: Tile, lanes: int, work: Workspace) -> Words:
    """All of ``(P, 2, C)`` words, on each of these lanes. They are finite, so even Trn1 transposes them exactly."""
    count, _, columns = words.shape
    result = work.tile((lanes, 2 * columns, count))
    for some in spans(2 * columns, BANK // LANES):
        bank = split(work.next_bank(), LANES)[0:lanes, 0 : some.stop - some.start, 0:count]
        for block in range(some.start, some.stop):
            word, column = divmod(block, columns)
            data = words[:, word, column : column + 1].broadcast(1, lanes)
            nisa.nc_transpose(dst=bank[:, block - some.start], data=data, engine=nisa.engine.tensor)
        evict(result[:, some], bank)
    return [result[:, word * columns : (word + 1) * columns].flatten_dims(1, 2) for word in range(2)]


def compare(flags: Tile, many: Words, op: Op, one: Tile, work: Workspace, count: Tile | None = None) -> None:
    """Compare each of many elements in a lane with that lane's one, given as ``(P, 2)``. ``nl.less`` means before."""
    with work.scope():
        gaps, engine = work.tile(flags.shape), VECTOR if is_trn1() or flags.shape[1] < 64 else SCALAR
        nisa.tensor_scalar(gaps, many[1], nl.multiply, -1.0, op1=nl.add, operand1=one[:, 1:2], engine=engine)
        nisa.scalar_tensor_tensor(flags, many[0], nl.subtract, one[:, 0:1], op, gaps, reduce_res=count)


def ranks_of(words: Tile, work: Workspace) -> Tile:
    """From ``(P, 2, rows, C)`` to ``(P, rows, C)``.

    A column is compared only with itself and the later ones. Sums down the lanes tell those how they fared.
    """
    lanes, _, rows, columns = words.shape
    ranks, ones = work.tile((lanes, rows, columns)), work.full((lanes, 1), 1.0, nl.bfloat16)
    in_earlier = work.iota(ranks.shape, (0, 0, lanes))  # at first as if all of each earlier column came before
    for row in range(rows):
        with work.scope():
            everyone = on_every_lane(words[:, :, row], lanes, work)
            room = [work.tile((lanes, lanes * columns), nl.bfloat16) for _ in range(2)]
            for column in range(columns):
                others, flags = [word[:, column * lanes :] for word in everyone], room[column % 2][:, column * lanes :]
                compare(flags, others, nl.less, words[:, :, row, column], work, ranks[:, row, column : column + 1])
                if column + 1 < columns:
                    later, wins = in_earlier[:, row, column + 1 :], work.next_bank()[0:lanes, 0 : columns - column - 1]
                    for i in range(wins.shape[1]):
                        nisa.nc_matmul(wins[:, i : i + 1], split(flags, lanes)[:, i + 1], ones, accumulate=False)
                    work.pair(later, nl.subtract, wins, out=later)
    return ranks if columns == 1 else work.pair(ranks, nl.add, in_earlier, out=ranks)


def store_by_rank(values: Tile, indices: Tile, words: Tile, ranks: Tile, form: Format, work: Workspace) -> None:
    """The first k are laid over a few lanes. One one-hot matrix picks an element's lane there, another its column."""
    (lanes, rows, columns), k = ranks.shape, values.shape[1]
    width = min((each for each in range(16, 65) if k % each == 0), default=min(k, 32))
    width = max(width, 32) if k > LANES * width else width
    height, ranks, numbers = ceil_div(k, width), ranks.flatten_dims(1, 2), work.iota((lanes, LANES), (0, 1))

    def one_hot(keys: Tile, count: int) -> Tile:
        return work.pair(repeated(keys, 2, count), nl.equal, repeated(numbers[:, 0:count], 1, rows * columns))

    lane = work.quotients(ranks, width)
    in_lane, in_column = one_hot(lane, height), one_hot(work.fused(lane, nl.multiply, -width, nl.add, ranks), width)
    placed = work.pair(repeated(words.flatten_dims(2, 3), 3, width), nl.multiply, repeated(in_column, 1, 2))
    ordered = work.tile((height, 2, rows, width))
    for row in range(rows):
        total = split(work.next_bank()[0:height, 0 : 2 * width], width)
        for column in range(columns):
            each = row * columns + column
            nisa.nc_matmul(
                total, in_lane[:, each], placed[:, :, each], is_stationary_onezero=True, accumulate=column > 0
            )
        evict(ordered[:, :, row], total)
    for matrix, tile in zip((values, indices), form.decode([ordered[:, 0], ordered[:, 1]], work), strict=True):
        for on_chip, in_hbm in interleaved_parts(tile, matrix):
            dma(in_hbm, on_chip)
