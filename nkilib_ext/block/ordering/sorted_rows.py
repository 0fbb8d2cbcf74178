"""The first k of each row of a matrix in HBM, by sorting. It takes every dtype, and no data makes it slower.

Where k is far below the length, short runs of a row are sorted, and the first few of each go back to HBM as words.
That repeats until one run is left, so a row may be of any length.
"""

from collections.abc import Iterator
from typing import NamedTuple

import nki.language as nl

from ...chips import LANES
from ...primitives.core.tiles import ceil_div, spans
from ..cores import this_core
from ..scratch import Tile, private
from .bitonic import Network, Shape
from .transfers import load_rows, store_rows
from .words import AFTER_ALL, Format, replace_nan, worst
from .workspace import Workspace, power_of_two

WIDEST = 2048  # columns of a tile
MAX_SORTED = LANES * WIDEST
_USUAL = 1024  # columns, beyond which a wider tile saves no time
_FEWEST_TO_THIN = 16384  # elements; for fewer, the number of stages sets the time, and another pass only adds to it


class _Pass(NamedTuple):
    """One trip of all the rows through the network."""

    shape: Shape
    span: int  # the elements of one row in a tile, with their padding
    kept: int  # of each run

    @property
    def rows(self) -> int:
        return self.shape.lanes * self.shape.columns // self.span


def _passes(rows: int, length: int, k: int, words: int) -> Iterator[tuple[_Pass, int]]:
    """Each pass, and how many tiles it takes."""
    while True:
        whole, short = power_of_two(length), 8 * power_of_two(max(k, 8))
        is_last = whole < 4 * short or rows * whole < _FEWEST_TO_THIN
        span, run = (whole, whole) if is_last else (min(whole, LANES * _USUAL), short)
        count = ceil_div(rows, ceil_div(rows * span, max(span, LANES * _USUAL)))
        step = _Pass(_best_shape(count, span, run, words), span, k if is_last else power_of_two(k))
        yield step, ceil_div(rows, step.rows) * ceil_div(length, span)
        if is_last:
            return
        length = ceil_div(length, span) * span // run * step.kept


def _best_shape(rows: int, span: int, run: int, words: int) -> Shape:
    depth = ceil_div(rows, LANES)
    shapes = [Shape(ceil_div(rows, depth), depth * span, run)]
    shapes += [Shape(rows * span >> bits, 1 << bits, run) for bits in range(1, span.bit_length() - 1)]
    fitting = [shape for shape in shapes if shape.lanes <= LANES and shape.columns <= WIDEST]
    return min(fitting, key=lambda shape: shape.ns(words))


def sorting_ns(rows: int, length: int, k: int, dtype: str) -> float:
    words = Format.shortest(dtype, True, length).count
    return 3000 + sum(tiles * step.shape.ns(words) for step, tiles in _passes(rows, length, k, words))


def sort_rows(values: Tile, indices: Tile, src: Tile, descending: bool, work: Workspace) -> None:
    """All three are matrices in HBM with the same rows. The outputs' width is k."""
    (rows, length), k = src.shape, values.shape[1]
    form, sources = Format.shortest(src.dtype, descending, length), [src]
    passes = [step for step, _ in _passes(rows, length, k, form.count)]
    for step in passes:
        is_first, is_last = step is passes[0], step is passes[-1]
        chunks, runs = spans(sources[0].shape[1], step.span), step.span // step.shape.run
        shape = (rows, len(chunks) * runs * step.kept)
        results = [values, indices] if is_last else [private(shape) for _ in range(form.count)]
        targets = results if is_last else [each.reshape((each.size // step.kept, step.kept)) for each in results]
        with work.scope():
            network, stored = Network(step.shape, form.count, work), 0
            for some in spans(rows, step.rows):
                for chunk in chunks:
                    if is_first:
                        _load_values(network, src[some, chunk], chunk.start, step.span, form, work)
                    else:
                        for word, source in zip(network.words, sources, strict=True):
                            load_rows(word, source[some, chunk], step.span, AFTER_ALL, work)
                    network.sort()
                    place = slice(stored, stored + (some.stop - some.start) * runs)
                    with work.scope():
                        tiles = form.decode(network.words, work) if is_last else network.words
                        for target, tile in zip(targets, tiles, strict=True):
                            store_rows(target[place], tile, step.shape.run, work)
                    stored = place.stop
        sources = results


def sort_row_together(values: Tile, indices: Tile, src: Tile, descending: bool, work: Workspace) -> None:
    """A whole sort of one row, of which each of two cores takes half."""
    length = src.shape[1]
    form, half = Format.shortest(src.dtype, descending, length), power_of_two(length) // 2
    own = slice(half, length) if this_core() else slice(0, half)
    network = Network(_best_shape(1, half, half, form.count), form.count, work)
    _load_values(network, src[:, own], own.start, half, form, work)
    network.sort_with_other_core()
    for target, tile in zip((values, indices), form.decode(network.words, work), strict=True):
        store_rows(target[:, own], tile, half, work)


def _load_values(network: Network, src: Tile, first: int, span: int, form: Format, work: Workspace) -> None:
    """Padding ranks after all of its row, since it has the worst value and a higher index."""
    shape = network.words[0].shape
    with work.scope():
        values, indices = work.tile(shape, src.dtype), work.iota(shape, (shape[1], 1), first, nl.uint32)
        load_rows(values, src, span, worst(src.dtype, form.descending), work)
        work.scalar(indices, nl.bitwise_and, first + span - 1, out=indices)
        replace_nan(values, form.descending, work)
        form.encode(network.words, values, indices, work)
