"""Prints the figures. With no arguments it prints all of them, and writes them into the manual.

It exits with 1 if a default is behind its baseline, or if a modelled time is longer than the manual says. Then the
manual is left as it is, unless you pass --accept. Times on this CPU depend on the machine, so they are only reported.
"""

import argparse
import sys
from collections.abc import Callable

from rich.console import Console

from nkilib_ext.backend import require_embedded
from nkilib_ext.profiler.tables import table

from . import baselines, charts, layers, primitives, rivals, simulator, tracing, whole_kernels
from .library_kernels import record_fresh_times
from .pages import regressions, write_pages
from .tables import Section, Table

MODELLED = (rivals.headline, layers.ops, rivals.rivals, layers.block, primitives.primitives, whole_kernels.kernels)
_MEASURED = (tracing.tracing, simulator.simulator, simulator.profiler, simulator.growth)
_BY_DEFAULT = [*(each.__name__ for each in (*MODELLED, *_MEASURED)), "sweep"]
_NAMES = [*_BY_DEFAULT, "grid"]


def widths(text: str) -> tuple[int, ...]:
    columns = tuple(map(int, text.split(",")))
    if not all(1 <= each <= 8192 for each in columns):
        raise argparse.ArgumentTypeError(f"each width is from 1 to 8192, got {text}")
    return columns


def _arguments(parser: argparse.ArgumentParser, argv: list[str] | None) -> argparse.Namespace:
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(_NAMES)} (default: all but grid)")
    parser.add_argument("--only", default="", metavar="WORDS", help="only the rows whose label has all these words")
    parser.add_argument("--columns", type=widths, metavar="F,F", help="the widths of the grid and the sweep")
    parser.add_argument("--write", action="store_true", help="write these sections into the manual")
    parser.add_argument("--accept", action="store_true", help="write them even if some times have grown")
    args = parser.parse_args(argv)
    for name in args.sections:
        if name not in _NAMES:
            parser.error(f"there is no section {name!r}; choose from {', '.join(_NAMES)}")
    is_partial = bool(args.only or args.columns)
    if (args.write or args.accept) and is_partial:
        parser.error("only whole sections are written, so leave out --only and --columns")
    args.write |= args.accept or not (args.sections or is_partial)
    return args


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    args = _arguments(parser, argv)
    require_embedded("the benchmark")
    swept = args.columns or baselines.SWEEP_COLUMNS
    makers: dict[str, Callable[[], Section]] = {each.__name__: each for each in (*MODELLED, *_MEASURED)}
    makers["sweep"] = lambda: baselines.sweep(swept)
    makers["grid"] = lambda: primitives.grid(args.columns or primitives.GRID_COLUMNS)
    sections = [makers[name]().only(args.only) for name in args.sections or _BY_DEFAULT]
    if not any(section.rows for section in sections):
        parser.error(f"no row has all the words {args.only!r}")
    console = Console(width=200, markup=False)
    console.print("Times are modelled microseconds, unless a table gives a unit. Nothing here ran on a device.")
    tables: list[Table] = []
    slower: list[str] = []
    behind: list[str] = []
    for section in (section for section in sections if section.rows or not args.only):
        tables.append(filled := section.table())
        console.print(f"\n{section.key}", style="bold")
        console.print(table(filled.headings, [[cell.replace("`", "") for cell in row] for row in filled.rows]))
        slower += regressions(section, filled)
        if section.key == "sweep":
            behind += baselines.behind([row.label for row in section.rows], swept)
    for problem in (*(f"Slower: {each}" for each in slower), *(f"Behind: {each}" for each in behind)):
        console.print(problem.replace("`", ""))
    if slower and not args.accept:
        console.print("The manual was not changed. If these times are meant, run again with --accept.")
        return 1
    if args.write:
        write_pages(tables)
        if any(each.key == "headline" for each in tables):
            charts.write_chart()
        record_fresh_times()
    return int(bool(behind))


if __name__ == "__main__":
    sys.exit(main())
