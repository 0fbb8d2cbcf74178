"""Vector addition and a transpose from Stanford's CS149, as two of its students timed them. DMAs bound them all."""

from functools import partial

import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Case, Input, Source
from .steps import COMPILERS_CHOICE, LANES, STATIC, Tensor, combine, copy, load, output, spans, transpose, with_scalar


@nki.jit
def add_columns(a: Tensor, b: Tensor, lanes: int) -> Tensor:
    """Adds one element on each of ``lanes`` lanes at a time."""
    result = output(a.shape, a.dtype)
    for rows in spans(a.shape[0], lanes):
        nisa.dma_copy(result[rows, :], with_scalar(load(a[rows, :]), nl.add, load(b[rows, :])))
    return result


@nki.jit
def add_tiles(a: Tensor, b: Tensor, width: int, descriptors: nisa.dge_mode = COMPILERS_CHOICE) -> Tensor:
    """Adds ``width`` elements on each of the 128 lanes at a time."""
    result = output(a.shape, a.dtype)
    for columns in spans(a.shape[1], width):
        total = combine(load(a[:, columns], descriptors), nl.add, load(b[:, columns], descriptors))
        nisa.dma_copy(result[:, columns], total, dge_mode=descriptors)
    return result


@nki.jit
def transpose_tiles(matrix: Tensor, descriptors: nisa.dge_mode = COMPILERS_CHOICE) -> Tensor:
    result = output(matrix.shape[::-1], matrix.dtype)
    for rows in spans(matrix.shape[0], LANES):
        for columns in spans(matrix.shape[1], LANES):
            turned = copy(transpose(load(matrix[rows, columns], descriptors)))
            nisa.dma_copy(result[columns, rows], turned, dge_mode=descriptors)
    return result


GONZALEZ = Source(
    credit="Xavier Gonzalez",
    repository="xaviergonzalez/asst4-trainium2",
    revision="d1552616dad79e7acef3cf63f649f4a8b19a7c12",
    path="writeup.md",
    timing="`nki.benchmark`, 99th percentile. The transpose's size is the one that the course sets",
    includes_launch=True,
)
RISHIC3 = Source(
    credit="rishic3",
    repository="rishic3/asst4-trainium2",
    revision="e17b72e0499114294ababd3c9e8d8e5c59e71761",
    path="part1",
    timing="The profiler's `total_time`, in the files `profile_view_*.txt`",
    includes_launch=True,
)
_columns = partial(
    Case,
    source=GONZALEZ,
    target="trn2",
    kernel=add_columns,
    reference=np.add,
    operands=lambda n: [Input((n, 1))] * 2,
    sizes={"n": 25600},
)
_tiles = partial(
    Case, target="trn2", kernel=add_tiles, reference=np.add, operands=lambda n: [Input((LANES, n // LANES))] * 2
)
_short = partial(_tiles, source=GONZALEZ, sizes={"n": 25600})
_long = partial(_tiles, source=RISHIC3, sizes={"n": 256000})
_transpose = partial(
    Case,
    target="trn2",
    kernel=transpose_tiles,
    reference=np.transpose,
    operands=lambda m, n: [Input((m, n))],
    sizes={"m": 1024, "n": 1024},
    small={"m": 256, "n": 384},
)
CASES = [
    _columns(
        name="Add, 25,600 in tiles of 1 x 1",
        measured_us=37318,
        options={"lanes": 1},
        samples={"n": (200, 400)},
        small={"n": 5},
    ),
    _columns(name="Add, 25,600 in tiles of 128 x 1", measured_us=378, options={"lanes": LANES}, small={"n": 384}),
    _short(name="Add, 25,600 in tiles of 128 x 2", measured_us=186, options={"width": 2}, small={"n": 768}),
    _short(name="Add, 25,600 in one tile", measured_us=15, options={"width": 200}),
    _long(
        name="Add, 256,000 in two tiles, static",
        measured_us=27.86,
        options={"width": 1000, "descriptors": STATIC},
    ),
    _long(
        name="Add, 256,000 in one tile, static",
        measured_us=28.36,
        options={"width": 2000, "descriptors": STATIC},
    ),
    _transpose(name="Transpose, 1024 x 1024", source=GONZALEZ, measured_us=86),
    _transpose(
        name="Transpose, 1024 x 1024, static", source=RISHIC3, measured_us=46.85, options={"descriptors": STATIC}
    ),
]
