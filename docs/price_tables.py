"""The page that lists every price of the cost model."""

from nkilib_ext.profiler.model.prices import Line, Row, Source, Table
from nkilib_ext.profiler.model.targets import PRICES
from nkilib_ext.profiler.wording import ENGINE_NAMES

_INTRODUCTION = """# Prices

<!-- Generated from nkilib_ext/profiler/model/targets.py by `make docs`. -->

Every price of [the cost model](cost-model.md), which also [credits the sources](cost-model.md#sources). Times are in
nanoseconds from an instruction's start, and n is its elements in each lane. *Result* is when its result can be read,
and *hold* is when its engine can start another. On the Tensor Engine, n is the result's columns, but no less than
its lanes or 64, whichever is smaller. For `topk`, it is four times the elements searched, plus k. An activation
other than a copy always has one (P, 1) operand, its bias. Where AWS gives only a rate, the fixed part is that of a
measured instruction like it.
"""


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _formula(line: Line) -> str:
    terms = [_figure(line.start)] * bool(line.start) + [f"{_figure(line.each)} n"] * bool(line.each)
    return " + ".join(terms) + f", at least {_figure(line.least)}" * bool(line.least)


def _basis(source: Source) -> str:
    return f"{source.basis.value}: {source.origin}"


def _work(row: Row) -> str:
    return ", ".join(filter(None, (row.kind.name.lower().replace("_", " "), row.form.value)))


def _section(target: str, table: Table) -> str:
    lines = [
        f"## {target.capitalize()}",
        "",
        "| Engine | Work | Result | Hold | Basis |",
        "| --- | --- | --- | --- | --- |",
    ]
    for row, price in sorted(table.rows.items(), key=lambda item: (item[0].engine, _work(item[0]))):
        engine = ENGINE_NAMES.get(row.engine, row.engine.capitalize())
        cells = [engine, _work(row), _formula(price.result), _formula(price.hold), _basis(price.source)]
        lines.append(f"| {' | '.join(cells)} |")
    lines += ["", "| Other prices | Figure | Basis |", "| --- | --- | --- |"]
    lines += [
        f"| {term.value} | {_figure(value)} | {_basis(source)} |" for term, (value, source) in table.terms.items()
    ]
    return "\n".join(lines) + "\n"


def prices_page() -> str:
    return "\n".join([_INTRODUCTION, *(_section(target, PRICES[target].best) for target in ("trn2", "trn3", "trn1"))])
