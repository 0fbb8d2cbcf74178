"""The tables in the manual. They are also the record against which a regression shows."""

from collections.abc import Iterator

from .tables import ROOT, Section, Table, table_in, with_tables

PAGES = (ROOT / "docs" / "performance.md", ROOT / "README.md")
_SLACK = 1.03  # above what rounding to three digits can do


def recorded(key: str) -> Table | None:
    return next(filter(None, (table_in(page.read_text(encoding="utf-8"), key) for page in PAGES)), None)


def _times(table: Table, headings: tuple[str, ...]) -> dict[tuple[str, str], float]:
    cells = {(row[0], heading): cell for row in table.rows for heading, cell in zip(table.headings, row, strict=True)}
    return {place: float(cell.replace(",", "")) for place, cell in cells.items() if cell and place[1] in headings}


def regressions(section: Section, table: Table) -> Iterator[str]:
    """Each guarded time that is longer than the manual says."""
    before = _times(recorded(section.key) or table, section.guarded)
    for (label, heading), time in _times(table, section.guarded).items():
        if time > _SLACK * before.get((label, heading), time):
            yield f"{label} ({heading}) takes {time:g} us, and took {before[label, heading]:g}"


def write_pages(tables: list[Table]) -> None:
    for page in PAGES:
        page.write_text(with_tables(page.read_text(encoding="utf-8"), tables), encoding="utf-8")
