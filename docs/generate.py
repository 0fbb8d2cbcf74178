"""Writes the API reference from the docstrings, and the pictures from executed traces: ``make docs``."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nkilib_ext
from nkilib_ext import reference
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.pricing import price
from nkilib_ext.profiler.pictures import svg
from nkilib_ext.profiler.report import Report

DOCS = Path(__file__).parent
SECTIONS = {
    "Broadcasts": "stream_shuffle_broadcast broadcast broadcast_column",
    "Moves": "permute shuffle_xor shuffle_up shuffle_down rotate flip copy_lanes lane_id lane_mask",
    "Reductions and scans": "reduce all_reduce inclusive_scan exclusive_scan",
    "Selection and votes": "argmax argmin topk vote_any vote_all ballot",
    "Divergence": "where branch",
    "Running kernels": "simulate simulate_kernel backend_name profile",
}
_PICTURES = {
    "broadcast": ("stream_shuffle_broadcast, 128 x 512 float32", Call("stream_shuffle_broadcast"), 512),
    "rotate": ("rotate by one lane, 128 x 512 float32", Call("rotate"), 512),
    "all_reduce": ("all_reduce, 128 x 64 float32", Call("all_reduce"), 64),
}
_INTRODUCTION = """# API reference

<!-- Generated from the docstrings by `make docs`. -->

Everything here is imported from `nkilib_ext`, as are NKI's own `nki`, `nisa` and `nl`, and `KEEP` (255).
Destinations come first. P is a tile's number of lanes and F its elements in each. The rules that all primitives share
are in [the contract](guide.md#the-contract), and the figures behind each *Cost* in [Performance](performance.md).
"""


def _signature(function: Callable[..., Any], prefix: str = "") -> str:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return prefix + function.__name__ + text.replace("<engine.unknown: 0>", "nisa.engine.unknown")


def _markdown(documented: object) -> str:
    paragraphs = []
    for paragraph in inspect.cleandoc(documented.__doc__ or "").replace("``", "`").split("\n\n"):
        if paragraph.startswith("Args:"):
            joined = re.sub(r"\n {8}", " ", paragraph.removeprefix("Args:\n"))
            paragraph = re.sub(r"^ {4}(\w+):", r"- `\1`:", joined, flags=re.MULTILINE)
        elif paragraph.lstrip().startswith(("lane ", ">>>")):
            paragraph = f"```text\n{inspect.cleandoc(chr(10) + paragraph)}\n```"
        paragraphs.append(re.sub("^Cost:", "*Cost:*", paragraph))
    return "\n\n".join(paragraphs)


def _entry(function: Callable[..., Any], prefix: str = "") -> str:
    return f"### {prefix}{function.__name__}\n\n`{_signature(function, prefix)}`\n\n{_markdown(function)}\n"


def api_page() -> str:
    parts = [_INTRODUCTION]
    for title, names in SECTIONS.items():
        parts += [f"## {title}\n", *(_entry(getattr(nkilib_ext, name)) for name in names.split())]
    parts += [_entry(method, "report.") for method in (Report.to_dict, Report.show, Report.export_chrome_trace)]
    twins = [getattr(reference, name) for name in reference.__all__ if name != "KEEP"]
    rows = [f"| `{_signature(twin)}` | {_markdown(twin)} |" for twin in twins]
    parts += [f"## reference\n\n{_markdown(reference)}\n", "| Function | Returns |\n| --- | --- |", *rows]
    return "\n".join(parts) + "\n"


def generated() -> dict[Path, str]:
    files = {DOCS / "api.md": api_page()}
    for name, (title, call, columns) in _PICTURES.items():
        files[DOCS / "pictures" / f"{name}.svg"] = svg(
            title, price(call, (128, columns), "float32", "trn2").instructions
        )
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
