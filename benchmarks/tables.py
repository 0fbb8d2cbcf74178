"""Tables of figures, for the terminal and for Markdown."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Table(NamedTuple):
    key: str  # names its place in a page
    headings: list[str]
    rows: list[list[str]]
    note: str = ""  # follows it in a page

    def markdown(self) -> str:
        return f"{markdown_table(self.headings, self.rows)}\n\n{self.note}".rstrip()


class Row(NamedTuple):
    """Its figures are worked out only when they are wanted."""

    label: str
    figures: Callable[[], list[str]]


class Section(NamedTuple):
    """A table that is still to be filled in."""

    key: str
    headings: list[str]  # the first is that of the labels
    rows: Sequence[Row]
    guarded: tuple[str, ...] = ()  # the headings of our own modelled times, which must not grow unnoticed
    note: str = ""

    def table(self) -> Table:
        return Table(self.key, self.headings, [[row.label, *row.figures()] for row in self.rows], self.note)

    def only(self, words: str) -> "Section":
        """With the rows whose label has each of the words, in any case."""
        wanted = words.lower().split()
        return self._replace(rows=[row for row in self.rows if all(word in row.label.lower() for word in wanted)])


def markdown_table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _between_markers(page: str, key: str) -> re.Match[str] | None:
    return re.search(f"<!-- {re.escape(key)} -->.*?<!-- /{re.escape(key)} -->", page, re.DOTALL)


def with_text(page: str, key: str, text: str) -> str:
    """The page with the text between its markers, ``<!-- key -->`` and ``<!-- /key -->``, if it has them."""
    found = _between_markers(page, key)
    return page.replace(found[0], f"<!-- {key} -->\n\n{text}\n\n<!-- /{key} -->") if found else page


def with_tables(page: str, tables: list[Table]) -> str:
    for table in tables:
        page = with_text(page, table.key, table.markdown())
    return page


def table_in(page: str, key: str) -> Table | None:
    """The table that ``with_tables`` put there."""
    found = _between_markers(page, key)
    lines = [line[2:-2].split(" | ") for line in found[0].splitlines() if line.startswith("|")] if found else []
    return Table(key, lines[0], lines[2:]) if lines else None


def microseconds(ns: float) -> str:
    """Three significant digits, or more for whole microseconds."""
    us = ns / 1000
    return f"{us:,.{2 if us < 10 else 1 if us < 100 else 0}f}"
