"""The modelled times of ``block``, on tiles already on the chip, and of ``ops``, from HBM to HBM."""

import functools
from functools import partial

from nkilib_ext.catalog.examples import BlockEntry, Example, LayerEntry, Tensor
from nkilib_ext.catalog.layers import LAYER_ENTRIES
from nkilib_ext.catalog.pricing import price_kernel

from .tables import Row, Section, microseconds
from .times import FLOOR_HEADINGS, Floor, Times


@functools.cache
def run(name: str, example: Example, target: str = "trn2", cores: int = 1) -> tuple[Times, Floor]:
    price = price_kernel(*LAYER_ENTRIES[name].launch(example.drawn()), target, cores=cores)
    return Times.of(price), Floor.of(price)


def _label(entry: LayerEntry, example: Example) -> str:
    """The first input's shape and dtype, the other inputs' shapes, and the plain arguments."""
    outputs = entry.outputs if isinstance(entry, BlockEntry) else ()
    words: list[str] = []
    for name, value in example.arguments.items():
        if name in outputs:
            continue
        if not isinstance(value, Tensor):
            words.append(f"{name}={getattr(value, '__name__', value)}")
        else:
            words.append(f"{name} {' x '.join(map(str, value.shape))}" if words else str(value))
    return f"`{entry.name}` {', '.join(filter(None, [*words, example.note]))}"


def _block_figures(name: str, example: Example) -> list[str]:
    times, floor = run(name, example)
    return [microseconds(times.plain), microseconds(times.cautious), *floor.cells()[:2]]


def _op_figures(name: str, example: Example) -> list[str]:
    (times, floor), (shared, _) = run(name, example), run(name, example, cores=2)
    return [*map(microseconds, (times.plain, times.cautious, shared.plain)), *floor.cells()]


def _benchmarks(layer: str) -> list[tuple[LayerEntry, Example]]:
    return [(entry, each) for entry in LAYER_ENTRIES.values() if entry.layer == layer for each in entry.benchmarks]


def block() -> Section:
    ours = ("Modelled", "Cautious")
    rows = [Row(_label(entry, each), partial(_block_figures, entry.name, each)) for entry, each in _benchmarks("block")]
    return Section("block", ["Call", *ours, *FLOOR_HEADINGS[:2]], rows, guarded=ours)


def ops() -> Section:
    ours = ("Modelled", "Cautious", "Two cores")
    rows = [Row(_label(entry, each), partial(_op_figures, entry.name, each)) for entry, each in _benchmarks("ops")]
    return Section("ops", ["Call", *ours, *FLOOR_HEADINGS], rows, guarded=ours)
