"""The report as tables for a terminal."""

import os
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

_BUSIEST = 4  # primitives, and lines, on the one screen


def printable(text: str) -> str:
    """Users' names may hold anything; a terminal must not obey it."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(headings: Iterable[str], rows: Iterable[Iterable[object]], text_columns: int = 1) -> Table:
    """Cells are plain text, never markup. The first ``text_columns`` are words, the others figures."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        result.add_column(Text(heading), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        result.add_row(*(Text(printable(str(cell))) for cell in row))
    return result


def microseconds(ns: float, at_least: bool = False) -> str:
    return f"{'at least ' * at_least}{ns / 1000:,.2f} us"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else "-"


def _place(row: dict[str, Any]) -> str:
    return f"{os.path.basename(row['file'])[-28:]}:{row['line']}"


def _busy_row(name: str, totals: dict[str, Any]) -> list[object]:
    times = (microseconds(totals[key], totals["unpriced"] > 0) for key in ("busy_ns", "cautious_busy_ns"))
    slots = totals["lane_slots"]
    return [name, f"{totals['instructions']:,}", *times, _share(slots["useful"], sum(slots.values()))]


def report_tables(report: dict[str, Any]) -> RenderableType:
    """One screen; and a row for each instruction if the report lists them."""
    plain, cautious = (microseconds(report[key], report["unpriced"] > 0) for key in ("modelled_ns", "cautious_ns"))
    cores = f", {report['programs']} cores" * (report["programs"] > 1)
    unpriced = f", {report['unpriced']:,} with no published cost" * (report["unpriced"] > 0)
    title = f"{printable(report['kernel'])} on {report['target']}{cores}: {report['instruction_count']:,} instructions"
    memory = (
        f"{name.upper()} {use['peak_bytes']:,} of {use['capacity_bytes']:,}"
        + " (does not fit)" * (use["peak_bytes"] > use["capacity_bytes"])
        for name, use in report["memory"].items()
    )
    busy = [_busy_row(f"{name} engine", totals) for name, totals in report["engines"].items()]
    busy += [_busy_row(name, totals) for name, totals in list(report["primitives"].items())[:_BUSIEST]]
    busy += [_busy_row(_place(line), line) for line in report["lines"][:_BUSIEST]]
    slots = [
        [
            label,
            *(f"{count:,}" for count in report[key].values()),
            _share(report[key]["useful"], sum(report[key].values())),
        ]
        for label, key in (("of the quadrants occupied", "lane_slots"), ("of all 128 lanes", "lane_slots_of_128"))
    ]
    parts: list[RenderableType] = [
        Text(title + unpriced, style="bold"),
        Text(f"Modelled time: {plain} (cautious model: {cautious})"),
        Text(f"Peak bytes a lane: {', '.join(memory)}"),
        Text(),
        table(["Busiest", "Instr.", "Modelled", "Cautious", "Useful"], busy),
        Text(),
        table(["Lane slots", "Useful", "Masked off", "Unused", "Useful"], slots),
    ]
    if "instructions" in report:
        parts += [Text(), _instruction_table(report["instructions"])]
    return Group(*parts)


def _instruction_table(rows: list[dict[str, Any]]) -> Table:
    cells = [
        [
            row["name"],
            row["engine"],
            _place(row),
            row["primitive"] or "",
            f"{row['start_ns']:,.0f}",
            "?" if row["duration_ns"] is None else f"{row['duration_ns']:,.0f}",
            f"{row['lane_slots']['useful']:,}/{sum(row['lane_slots'].values()):,}" if row["lane_slots"] else "",
        ]
        for row in rows
    ]
    return table(["Instruction", "Engine", "Line", "Primitive", "Start ns", "Takes ns", "Useful"], cells, 4)
