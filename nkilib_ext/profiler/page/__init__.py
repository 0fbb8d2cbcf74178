"""The report as HTML that needs nothing else: its tables, and a timeline that a script draws on a canvas."""

import html
import json
from collections.abc import Iterable
from importlib.resources import files

from .. import sections
from ..summary import Summary
from ..wording import printable, share
from .tracks import timeline_data

_MOST_ROWS = 20  # of each sort, in a table


def _text(text: str) -> str:
    return html.escape(printable(text))


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _table(caption: str, section: sections.Section) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = ["text" if column in section.text_columns else "figure" for column in range(len(cells))]
        tagged = (f'<{tag} class="{kind}">{_text(cell)}</{tag}>' for kind, cell in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(tagged)}</tr>"

    if not section.rows:
        return ""
    body = "\n".join(row("td", cells) for cells in section.rows)
    return f"<table><caption>{caption}</caption>\n{row('th', section.headings)}\n{body}</table>"


def _report(summary: Summary) -> str:
    facts = summary.facts()
    data = timeline_data(summary)
    labels = "".join(
        f"<div><span>{_text(track['name'])}</span><small>{share(track['busy_ns'], facts['modelled_ns'])}</small></div>"
        for track in data["tracks"]
    )
    # Inside a script element only "<" is dangerous, and JSON can spell it another way.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f"""<section class="nkilib-report">
<h2>{_text(sections.title(facts))}</h2>
{"".join(f"<p>{_text(line)}</p>" for line in sections.headlines(facts))}
<div class="bounds">{"".join(f"<p>{_text(bound['text'])}</p>" for bound in facts["bounds"])}</div>
<div class="controls">
<button data-zoom="0.5">Zoom in</button><button data-zoom="2">Zoom out</button><button data-zoom="0">Show all</button>
<span><i class="critical"></i>Critical path</span><span><i class="other"></i>Other instructions</span>
<span><i class="waiting"></i>Function table, or DMA on its way</span>
</div>
<div class="timeline"><div class="labels">{labels}</div>
<canvas tabindex="0" role="img" aria-label="A timeline with a track for each engine"></canvas></div>
<p class="detail">Point at an instruction to see what it waited for. Drag to move; hold Ctrl and scroll to zoom.</p>
<div class="tables">
{_table("The chain of instructions that sets the time", sections.critical_lines(facts, _MOST_ROWS))}
{_table("Transfers that spend more on descriptors than on bytes", sections.descriptor_bound(facts, _MOST_ROWS))}
{_table("Busy time, which overlaps between engines", sections.busiest(facts, _MOST_ROWS))}
</div>
<p class="note">All times are modelled. Nothing here ran on a device.</p>
<script type="application/json">{embedded}</script>
</section>
"""


def fragment(summaries: Iterable[Summary]) -> str:
    """For a notebook's cell. Its styles and its script reach nothing outside the reports."""
    reports = "".join(map(_report, summaries))
    return f"<style>\n{_asset('report.css')}</style>\n{reports}<script>\n{_asset('timeline.js')}</script>\n"


def document(summaries: list[Summary]) -> str:
    kernels = ", ".join(dict.fromkeys(summary.trace.kernel for summary in summaries))
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Modelled profile of {_text(kernels)}</title>
</head>
<body>
{fragment(summaries)}</body>
</html>
"""
