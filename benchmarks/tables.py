"""Tables of figures, for the terminal and for Markdown."""

import re
from pathlib import Path
from typing import NamedTuple


class Table(NamedTuple):
    key: str  # names its place in a page
    headings: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        return "\n".join(f"| {' | '.join(row)} |" for row in [self.headings, ["---"] * len(self.headings), *self.rows])


def with_tables(page: str, tables: list[Table]) -> str:
    """The page with each table between its markers, ``<!-- key -->`` and ``<!-- /key -->``, where it has them."""
    for table in tables:
        opening, closing = f"<!-- {table.key} -->", f"<!-- /{table.key} -->"
        found = re.search(f"{opening}.*?{closing}", page, re.DOTALL)
        if found:
            page = page.replace(found[0], f"{opening}\n\n{table.markdown()}\n\n{closing}")
    return page


ROOT = Path(__file__).parent.parent
PAGES = (ROOT / "docs" / "performance.md", ROOT / "README.md")


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
