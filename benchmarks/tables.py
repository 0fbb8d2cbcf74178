"""Tables of figures, for the terminal and for Markdown."""

import re
from pathlib import Path
from typing import NamedTuple


class Table(NamedTuple):
    key: str  # names its place in a page
    headings: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        return markdown_table(self.headings, self.rows)


def markdown_table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def with_text(page: str, key: str, text: str) -> str:
    """The page with the text between its markers, ``<!-- key -->`` and ``<!-- /key -->``, if it has them."""
    opening, closing = f"<!-- {key} -->", f"<!-- /{key} -->"
    found = re.search(f"{re.escape(opening)}.*?{re.escape(closing)}", page, re.DOTALL)
    return page.replace(found[0], f"{opening}\n\n{text}\n\n{closing}") if found else page


def with_tables(page: str, tables: list[Table]) -> str:
    for table in tables:
        page = with_text(page, table.key, table.markdown())
    return page


ROOT = Path(__file__).parent.parent
PAGES = (ROOT / "docs" / "performance.md", ROOT / "README.md")


def verdict(met: bool, is_known_miss: bool = False) -> str:
    """``MISSED`` fails the benchmark. A known miss is one that the manual explains, and that has not got worse."""
    if met:
        return "met"
    return "known miss" if is_known_miss else "MISSED"


def microseconds(ns: float) -> str:
    return f"{ns / 1000:.2f}"


def matches(words: str, label: str) -> bool:
    """Whether the label has each of the words, in any case."""
    return all(word in label.lower() for word in words.lower().split())
