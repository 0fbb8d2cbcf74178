"""Puts the benchmark's tables into the manual."""

from nkilib_ext.catalog.entries import FAMILIES

from .charts import chart_file
from .tables import PAGES, Table, with_tables, with_text


def with_figures(page: str, tables: list[Table]) -> str:
    """The families share one pair of markers, so that a new family needs none of its own."""
    by_key, parts = {table.key: table for table in tables}, []
    for family in (family for family in FAMILIES if family.title in by_key):
        parts.append(f"### {family.title}")
        if file := chart_file(family):
            parts.append(f"![{family.title}: modelled time against F]({file})")
        parts.append(by_key[family.title].markdown())
    return with_tables(with_text(page, "families", "\n\n".join(parts)) if parts else page, tables)


def write_pages(tables: list[Table]) -> None:
    for page in PAGES:
        page.write_text(with_figures(page.read_text(encoding="utf-8"), tables), encoding="utf-8")
