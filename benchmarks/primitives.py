"""Each primitive's modelled cost on 128 lanes, on each engine, beside the same job by hand."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nkilib_ext.catalog.calls import DEFAULT, Call
from nkilib_ext.catalog.entries import FAMILIES, case_of
from nkilib_ext.catalog.entry import Baseline, Case, Entry, Family, Form, Job
from nkilib_ext.catalog.pricing import Price, baselines_for, by_hand, price, price_case

from .tables import Table, matches, microseconds

TARGETS = ("trn1", "trn2", "trn3")
GRID_COLUMNS = (1, 512, 2048)
TABLE_COLUMNS = 2048
ROUTE_NAMES = {DEFAULT: "Default", "tensor": "Tensor Engine", "dma": "DMA"}


class Times(NamedTuple):
    """What is kept of a price, in nanoseconds. A sweep holds thousands, and their traces would fill the memory."""

    instructions: int
    plain: float
    in_order: float
    cautious: float

    @staticmethod
    def of(price: Price) -> "Times":
        return Times(len(price.instructions), price.plain, price.in_order, price.cautious)


@functools.cache
def _cost(call: Call, tile: Form, target: str) -> Times:
    return Times.of(price(call, *tile, target))


@functools.cache
def _cost_by_hand(function: Callable[..., None], call: Call, tile: Form, target: str) -> Times:
    return Times.of(price_case(case_of(call, *tile), target, function))


def _by_hand(form: Baseline, case: Case, target: str) -> Times:
    computed = by_hand(form, case)
    return _cost_by_hand(form.function, computed.call, computed.tile, target)


def cost(call: Call, columns: int, dtype: str = "float32", target: str = "trn2") -> Times:
    return _cost(call, Form((128, columns), dtype), target)


def _plain_baseline(case: Case) -> Baseline:
    return next(each for each in baselines_for(case).values() if not each.is_expert)


def baseline(call: Call, columns: int, dtype: str = "float32", target: str = "trn2") -> Times:
    """The cost of the call's plain baseline."""
    case = case_of(call, (128, columns), dtype)
    return _by_hand(_plain_baseline(case), case, target)


class Comparison(NamedTuple):
    """One job at one width. Each dictionary goes by the names that the tables and charts show."""

    routes: dict[str, Times]
    plain: dict[str, Times]
    experts: dict[str, Times]


class Subject(NamedTuple):
    entry: Entry
    job: Job

    @property
    def label(self) -> str:
        return f"`{self.entry.name}` {self.job.label}".strip()

    def tile(self, columns: int) -> Form:
        dtype = self.job.dtype if self.job.dtype in self.entry.dtypes else self.entry.dtypes[0]
        return self.entry.nearest_tile(Form((128, columns), dtype))

    def compare(self, columns: int, target: str = "trn2") -> Comparison:
        case = Case(self.entry, Call(self.entry.name, **self.job.arguments), self.tile(columns))
        forms = baselines_for(case)
        return Comparison(
            routes={ROUTE_NAMES[each.engine]: _cost(each.call, case.tile, target) for each in case.on_each_engine()},
            plain={name: _by_hand(form, case, target) for name, form in forms.items() if not form.is_expert},
            experts={name: _by_hand(form, case, target) for name, form in forms.items() if form.is_expert},
        )


def subjects(family: Family, only: str = "") -> list[Subject]:
    found = [Subject(entry, job) for entry in family.entries for job in entry.jobs]
    return [each for each in found if matches(only, f"{family.title} {each.label}")]


def _family_row(subject: Subject) -> dict[str, str]:
    comparison = subject.compare(TABLE_COLUMNS)
    row = {"Call": subject.label} | {name: microseconds(times.plain) for name, times in comparison.routes.items()}
    if comparison.plain:
        row["Plain baseline"] = microseconds(min(times.plain for times in comparison.plain.values()))
    if comparison.experts:
        name, best = min(comparison.experts.items(), key=lambda item: item[1].plain)
        row |= {"Best by hand": microseconds(best.plain), "Which is": name}
    return row


def family_tables(only: str = "") -> Iterator[Table]:
    """A table for each family, keyed by its title, without the columns that would be empty."""
    for family in FAMILIES:
        if rows := [_family_row(subject) for subject in subjects(family, only)]:
            possible = ("Call", *ROUTE_NAMES.values(), "Plain baseline", "Best by hand", "Which is")
            headings = [heading for heading in possible if any(heading in row for row in rows)]
            yield Table(family.title, headings, [[row.get(heading, "") for heading in headings] for row in rows])


def grid_table(only: str = "", columns: tuple[int, ...] = GRID_COLUMNS) -> Table:
    """Every job, route and hand-written form, on every target. It is for the terminal only."""
    rows = []
    for subject in (subject for family in FAMILIES for subject in subjects(family, only)):
        for width in dict.fromkeys(subject.tile(each).shape[1] for each in columns):
            comparisons = (subject.compare(width, target) for target in TARGETS)
            trn1, trn2, trn3 = (
                each.routes | {f"by hand: {name}": times for name, times in (each.plain | each.experts).items()}
                for each in comparisons
            )
            for name, times in trn2.items():
                figures = (times.plain, times.in_order, times.cautious, trn1[name].plain, trn3[name].plain)
                rows.append([subject.label, name, str(width), str(times.instructions), *map(microseconds, figures)])
    return Table("grid", ["Call", "Route", "F", "Instr.", "trn2", "in order", "cautious", "trn1", "trn3"], rows)


_HEADLINES = (
    ("`stream_shuffle_broadcast`, bfloat16", Call("stream_shuffle_broadcast"), "bfloat16"),
    ("`all_reduce` add, float32", Call("all_reduce"), "float32"),
    ("the same, `engine=nisa.engine.tensor`", Call("all_reduce", "tensor"), "float32"),
    ("`inclusive_scan` add, float32", Call("inclusive_scan"), "float32"),
    ("the same, `engine=nisa.engine.tensor`", Call("inclusive_scan", "tensor"), "float32"),
)


def headline_table() -> Table:
    """The default engine beside the plain baseline, and the Tensor Engine beside an expert who uses it too."""
    rows = []
    for label, call, dtype in _HEADLINES:
        case = case_of(call, (128, TABLE_COLUMNS), dtype)
        peers = [form for form in baselines_for(case).values() if form.is_expert == (call.engine != DEFAULT)]
        peer = min(peers, key=lambda form: _by_hand(form, case, "trn2").plain)
        ours, theirs = cost(call, TABLE_COLUMNS, dtype), _by_hand(peer, case, "trn2")
        times = (f"{ns / 1000:.1f} us" for ns in (ours.plain, ours.cautious))
        gains = (f"{theirs.plain / ours.plain:.1f}x", f"{theirs.cautious / ours.cautious:.1f}x")
        rows.append([label, *times, peer.name, *gains])
    return Table("headline", ["128 x 2048 on Trn2", "Modelled", "Cautious", "By hand", "Speed-up", "Cautious"], rows)
