"""Prints every table, and writes them into the docs. Exits with 1 if a goal is missed."""

import sys
from collections.abc import Iterator

from rich.console import Console

from nkilib_ext.backend import require_embedded
from nkilib_ext.profiler.tables import table

from .goals import goals_table
from .primitives import family_tables, headline_table, ones_matmul_table
from .simulator import growth_table, simulator_table
from .tables import PAGES, Table, with_tables
from .whole_kernels import kernel_table


def _tables() -> Iterator[Table]:
    yield from family_tables()
    for make in (ones_matmul_table, kernel_table, headline_table, goals_table, simulator_table, growth_table):
        yield make()


def main() -> int:
    require_embedded("the benchmark")
    console = Console(width=190)
    console.print("Times are modelled microseconds, as plain / cautious. Nothing here ran on a device.")
    tables = []
    for each in _tables():
        console.print(f"\n[bold]{each.key}")
        console.print(table(each.headings, [[cell.replace("`", "") for cell in row] for row in each.rows]))
        tables.append(each)
    for page in PAGES:
        page.write_text(with_tables(page.read_text(encoding="utf-8"), tables), encoding="utf-8")
    return int(any("MISSED" in row for each in tables for row in each.rows))


sys.exit(main())
