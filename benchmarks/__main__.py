"""Prints the figures. With no arguments it prints all of them, and writes them into the docs.

It exits with 1 if a modelled goal is missed. Wall-clock figures depend on the machine, so they are only reported.
"""

import argparse
import sys
from collections.abc import Callable, Iterable

from rich.console import Console

from nkilib_ext.backend import require_embedded
from nkilib_ext.profiler.tables import table

from .charts import write_charts
from .goals import SWEEP_COLUMNS, goals_table, sweep_table
from .pages import write_pages
from .primitives import GRID_COLUMNS, family_tables, grid_table, headline_table
from .simulator import growth_table, simulator_table
from .tables import Table, matches
from .whole_kernels import kernel_table


def _filtered(make: Callable[[], Table]) -> Callable[[argparse.Namespace], Iterable[Table]]:
    """For a table that is made whole."""

    def section(args: argparse.Namespace) -> Iterable[Table]:
        whole = make()
        return [whole._replace(rows=[row for row in whole.rows if matches(args.only, row[0])])]

    return section


_SECTIONS: dict[str, Callable[[argparse.Namespace], Iterable[Table]]] = {
    "grid": lambda args: [grid_table(args.only, args.columns or GRID_COLUMNS)],
    "families": lambda args: family_tables(args.only),
    "headline": _filtered(headline_table),
    "goals": lambda args: [goals_table(args.only)],
    "sweep": lambda args: [sweep_table(args.only, args.columns or SWEEP_COLUMNS)],
    "kernels": _filtered(kernel_table),
    "simulator": _filtered(simulator_table),
    "growth": _filtered(growth_table),
}
_WALL_CLOCK = ("simulator", "growth")


def widths(text: str) -> tuple[int, ...]:
    columns = tuple(map(int, text.split(",")))
    if not all(1 <= each <= 8192 for each in columns):
        raise argparse.ArgumentTypeError(f"each width is from 1 to 8192, got {text}")
    return columns


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(_SECTIONS)} (default: all)")
    parser.add_argument("--only", default="", metavar="WORDS", help="only the rows whose label has all these words")
    parser.add_argument("--columns", type=widths, metavar="F,F", help="the widths of the grid and the sweep")
    parser.add_argument("--write", action="store_true", help="write these sections into the docs")
    return parser


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    is_partial = bool(args.only or args.columns)
    for name in args.sections:
        if name not in _SECTIONS:
            parser.error(f"there is no section {name!r}; choose from {', '.join(_SECTIONS)}")
    if args.write and is_partial:
        parser.error("--write takes whole sections, so leave out --only and --columns")
    require_embedded("the benchmark")
    console = Console(width=160)
    console.print("Times are modelled microseconds, unless a table says otherwise. Nothing here ran on a device.")
    tables, missed = [], False
    for name in args.sections or _SECTIONS:
        for each in _SECTIONS[name](args):
            if not each.rows:
                continue
            console.print(f"\n{each.key}", style="bold", markup=False)
            console.print(table(each.headings, [[cell.replace("`", "") for cell in row] for row in each.rows]))
            tables.append(each)
            missed |= name not in _WALL_CLOCK and any("MISSED" in row for row in each.rows)
    if not tables:
        parser.error(f"no row has all the words {args.only!r}")
    is_everything = not args.sections and not is_partial
    if args.write or is_everything:
        write_pages(tables)
        if not args.sections or "families" in args.sections:
            write_charts()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
