"""The report as tables for a terminal."""

from collections.abc import Container, Iterable

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from . import sections
from .wording import microseconds, printable

__all__ = ["microseconds", "printable", "report_tables", "table"]

# Of each sort, so that the report fits on one screen
_MOST_ROWS = 3


def table(headings: Iterable[str], rows: Iterable[Iterable[object]], text_columns: int = 1) -> Table:
    """Cells are plain text, never markup. The first ``text_columns`` are words, the others figures."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    return _filled(result, headings, rows, range(text_columns))


def _filled(result: Table, headings: Iterable[str], rows: Iterable[Iterable[object]], texts: Container[int]) -> Table:
    for index, heading in enumerate(headings):
        result.add_column(Text(heading), justify="left" if index in texts else "right", overflow="fold")
    for row in rows:
        result.add_row(*(Text(printable(str(cell))) for cell in row))
    return result


def report_tables(facts: sections.Facts) -> RenderableType:
    """One screen, which ends with what bounds the kernel; and a row for each instruction if the facts list them."""
    parts: list[RenderableType] = [Text(printable(sections.title(facts)), style="bold")]
    parts += map(Text, sections.headlines(facts))
    shown = [
        sections.busiest(facts, _MOST_ROWS),
        sections.critical_lines(facts, _MOST_ROWS),
        sections.descriptor_bound(facts, _MOST_ROWS),
    ]
    if "instructions" in facts:
        shown.insert(0, sections.instructions(facts))
    for section in shown:
        if section.rows:
            parts += [Text(), _filled(Table(box=None, pad_edge=False), *section)]
    if facts["bounds"]:
        parts.append(Text("\n" + " ".join(printable(bound["text"]) for bound in facts["bounds"])))
    return Group(*parts)
