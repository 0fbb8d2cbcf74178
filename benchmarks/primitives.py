"""Each primitive's modelled time on 128 lanes, on each engine, beside the same job by hand."""

import functools
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from nkilib_ext.catalog.calls import DEFAULT, Call
from nkilib_ext.catalog.entries import ENTRIES, case_of
from nkilib_ext.catalog.entry import Baseline, Case, Form, Job
from nkilib_ext.catalog.pricing import baselines_for, by_hand, price_case

from .tables import Row, Section, microseconds
from .times import Times

TARGETS = ("trn1", "trn2", "trn3")
GRID_COLUMNS = (1, 512, 2048)
_NARROW, _WIDE = (8, 256), 2048
_ENGINES = {DEFAULT: "Default", "tensor": "Tensor Engine", "dma": "DMA"}
# By its label, each job's primitive and arguments
JOBS = {f"`{name}` {job.label}".strip(): (name, job) for name, entry in ENTRIES.items() for job in entry.jobs}


@functools.cache
def _cost(call: Call, tile: Form, target: str, function: Callable[..., None] | None = None) -> Times:
    return Times.of(price_case(case_of(call, *tile), target, function))


def cost(case: Case, target: str = "trn2") -> Times:
    return _cost(case.call, case.tile, target)


def cost_by_hand(baseline: Baseline, case: Case, target: str = "trn2") -> Times:
    computed = by_hand(baseline, case)
    return _cost(computed.call, computed.tile, target, baseline.function)


def case_for(name: str, job: Job, columns: int) -> Case:
    entry = ENTRIES[name]
    tile = Form((128, columns), job.dtype if job.dtype in entry.dtypes else entry.dtypes[0])
    return Case(entry, Call(name, **job.arguments), entry.nearest_tile(tile))


def _best_by_hand(case: Case, is_expert: bool) -> tuple[str, Times] | None:
    """The fastest of the plain baselines, or of the experts' forms, with its name."""
    forms = [each for each in baselines_for(case).values() if each.is_expert == is_expert]
    priced = [(each.name, cost_by_hand(each, case)) for each in forms]
    return min(priced, key=lambda each: each[1].plain, default=None)


def _figures(name: str, job: Job) -> list[str]:
    case = case_for(name, job, _WIDE)
    narrow = [microseconds(cost(case_for(name, job, columns)).plain) for columns in _NARROW]
    engines = {each.engine: microseconds(cost(each).plain) for each in case.on_each_engine()}
    plain, expert = _best_by_hand(case, is_expert=False), _best_by_hand(case, is_expert=True)
    return [
        *narrow,
        engines[DEFAULT],
        microseconds(cost(case).cautious),
        engines.get("tensor", ""),
        engines.get("dma", ""),
        microseconds(plain[1].plain) if plain else "",
        f"{microseconds(expert[1].plain)}, {expert[0]}" if expert else "",
    ]


def primitives() -> Section:
    ours = (*(f"F = {columns}" for columns in (*_NARROW, _WIDE)), "Cautious", "Tensor Engine", "DMA")
    rows = [Row(label, partial(_figures, *job)) for label, job in JOBS.items()]
    return Section("primitives", ["Call", *ours, "Plain baseline", "Expert's form"], rows, guarded=ours)


def _on_each_target(price: Callable[[str], Times]) -> list[str]:
    trn1, trn2, trn3 = map(price, TARGETS)
    times = (trn2.plain, trn2.in_order, trn2.cautious, trn1.plain, trn3.plain)
    return [str(trn2.instructions), *map(microseconds, times)]


def _grid_rows(label: str, case: Case) -> Iterator[Row]:
    prices = {_ENGINES[each.engine]: partial(cost, each) for each in case.on_each_engine()}
    prices |= {f"by hand: {name}": partial(cost_by_hand, each, case) for name, each in baselines_for(case).items()}
    for name, price in prices.items():
        yield Row(f"{label}, F = {case.tile.shape[1]}, {name}", partial(_on_each_target, price))


def grid(widths: Iterable[int] = GRID_COLUMNS) -> Section:
    """Every job, engine and hand-written form, on every target. It is for the terminal only."""
    cases = [(label, case_for(*job, columns)) for label, job in JOBS.items() for columns in widths]
    rows = {row.label: row for label, case in cases for row in _grid_rows(label, case)}
    return Section("grid", ["Call", "Instructions", "trn2", "in order", "cautious", "trn1", "trn3"], [*rows.values()])
