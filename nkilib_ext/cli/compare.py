"""Show what changed between two files that `run --json` wrote, by engine and by source line."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from rich.console import Console, RenderableType
from rich.text import Text

from ..profiler.comparison import compare, read_reports
from ..profiler.tables import table
from ..profiler.wording import microseconds, place, printable
from . import streams

Facts = dict[str, Any]
_MOST_LINES = 10
_TOTALS = {
    "modelled_ns": "Modelled time",
    "cautious_ns": "Cautious model",
    "floor_ns": "Floor",
    "instruction_count": "Instructions",
    "hbm_bytes": "Bytes to and from HBM",
    "sbuf_bytes": "Peak SBUF bytes a lane",
    "psum_bytes": "Peak PSUM bytes a lane",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", help="the JSON from before the change")
    parser.add_argument("new", help="the JSON from after it")


def main(args: argparse.Namespace) -> int:
    if args.target:
        raise ValueError("--target belongs to `run`: each file already holds the times for its own")
    comparisons = compare(read_reports(args.old), read_reports(args.new))
    streams.escape_what_cannot_be_encoded()
    if args.json:
        print(json.dumps(comparisons))
    elif not comparisons:
        print("No kernel ran in either file.")
    else:
        console = Console()
        for index, part in enumerate(part for each in comparisons for part in _parts(each)):
            console.line(min(index, 1))
            console.print(part)
    return 0


def _parts(changes: Facts) -> Iterator[RenderableType]:
    old, new, lines = changes["old"], changes["new"], changes["lines"]
    if not (old and new):
        only, where = (old, "old") if old else (new, "new")
        yield Text(f"{_title(only)}: only in the {where} file, where it takes {microseconds(only['modelled_ns'])}")
        return
    yield Text(" -> ".join(dict.fromkeys(map(_title, (old, new)))), style="bold")
    if old["release"] != new["release"]:
        releases = printable(f"{old['release']} and {new['release']}")
        yield Text(f"The files are from releases {releases}, whose prices may differ.")
    yield table(["", "Old", "New", "Change"], [_total(key, old[key], new[key]) for key in _TOTALS])
    headings = ["Instr.", "Old busy", "New busy", "Change"]
    yield table(["Engine", *headings], [[row["engine"], *_work(row)] for row in changes["engines"]])
    if not lines:
        yield Text("No line's busy time changed.")
        return
    rows = [[*(_place(row[side]) for side in ("old", "new")), *_work(row)] for row in lines[:_MOST_LINES]]
    yield table(["Old line", "New line", *headings], rows, text_columns=2)
    if len(lines) > _MOST_LINES:
        yield Text(f"{len(lines) - _MOST_LINES:,} more changed by less. --json lists them all.")


def _title(report: Facts) -> str:
    cores = f", {report['programs']} cores" * (report["programs"] > 1)
    return printable(f"{report['kernel']} on {report['target']}{cores}")


def _total(key: str, old: float | None, new: float | None) -> list[str]:
    cells = ["-" if each is None else microseconds(each) if key.endswith("_ns") else f"{each:,}" for each in (old, new)]
    return [_TOTALS[key], *cells, f"{new / old - 1:+,.1%}" if old and new is not None else "-"]


def _place(line: Facts | None) -> str:
    return place(line["file"], line["line"]) if line else "-"


def _work(row: Facts) -> list[str]:
    old, new = (row[side] or {"instructions": 0, "busy_ns": 0} for side in ("old", "new"))
    counts = " -> ".join(dict.fromkeys(f"{each['instructions']:,}" for each in (old, new)))
    return [counts, microseconds(old["busy_ns"]), microseconds(new["busy_ns"]), f"{row['change_ns'] / 1000:+z,.2f} us"]
