"""Writes the API reference from the docstrings, and the pictures and sample output from real runs: ``make docs``."""

import contextlib
import inspect
import io
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import griffe

import nkilib_ext
from nkilib_ext import reference, tiling
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.entries import ENTRIES, FAMILIES
from nkilib_ext.catalog.layers import LAYER_ENTRIES
from nkilib_ext.catalog.pricing import price
from nkilib_ext.cli import main
from nkilib_ext.profiler.pictures import svg
from nkilib_ext.profiler.report import Report

from .price_tables import prices_page

DOCS = Path(__file__).parent
_INTRODUCTION = """# API reference

<!-- Generated from the docstrings by `make docs`. -->

Everything here is imported from `nkilib_ext`, as are NKI's own `nki`, `nisa` and `nl`, and `KEEP` (255). The primitives
are followed by the layers built on them, `block` and `ops`, and by the module `nkilib_ext.tiling`.

Destinations come first. P is a tile's number of lanes and F its elements in each. The rules that all primitives share
are in [the contract](guide.md#the-contract), and the figures behind each *Cost* in [Performance](performance.md).
"""
_TWINS_OF_OPS = "The twins in `reference.ops` take and return just what the ops do. These are the others:\n"
_LAYERS = ("block", "ops")
_LONGEST_REPEAT = 50  # characters; a shorter description is quicker to read again than to look up
_FirstSeen = dict[tuple[str, str], str]  # the first function to describe an argument so, by its name and description
_PACKAGE = griffe.load("nkilib_ext", search_paths=[DOCS.parent], docstring_parser="google", allow_inspection=False)


def sections() -> dict[str, dict[str, Callable[..., Any]]]:
    """The families of primitives, the two layers, and then every other public function and class, by their names."""
    families = {each.title: [*(entry.function for entry in each.entries), *each.helpers] for each in FAMILIES}
    public = [getattr(nkilib_ext, name) for name in nkilib_ext.__all__]
    others = [each for each in public if callable(each) and not any(each in family for family in families.values())]
    layers = {
        layer: {name: entry.function for name, entry in sorted(LAYER_ENTRIES.items()) if entry.layer == layer}
        for layer in _LAYERS
    }
    named = {title: {each.__name__: each for each in family} for title, family in families.items()}
    layers["tiling"] = {f"tiling.{name}": getattr(tiling, name) for name in tiling.__all__ if name != "Tile"}
    return {**named, **layers, "Running kernels": {each.__name__: each for each in sorted(others, key=inspect.isclass)}}


def _link(name: str) -> str:
    return f"[`{name}`](#{name.lower().replace('.', '')})"


def _source(documented: Callable[..., Any]) -> griffe.Object:
    found: griffe.Object = _PACKAGE[f"{documented.__module__}.{documented.__qualname__}".removeprefix("nkilib_ext.")]
    return found


def _signature(function: griffe.Function) -> str:
    """As the source has it, without annotations."""
    words: list[str] = []
    marks = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    kinds = [each.kind for each in function.parameters]
    for position, each in enumerate(function.parameters):
        if each.kind is griffe.ParameterKind.keyword_only and not any(word.startswith("*") for word in words):
            words.append("*")
        if each.kind in marks:
            words.append(marks[each.kind] + each.name)
        elif each.name != "self":
            words.append(each.name if each.default is None else f"{each.name}={each.default}")
        if position + 1 == kinds.count(griffe.ParameterKind.positional_only):
            words.append("/")
    return f"{function.name}({', '.join(words)})"


def _call(source: griffe.Object) -> str | None:
    """How a function is called, or a class that users make for themselves."""
    function = source if source.is_function else source.functions.get("__init__")
    return _signature(function).replace("__init__", source.name) if isinstance(function, griffe.Function) else None


def _block(text: str) -> str:
    """A picture of lanes or a console session is text, and any other block is Python."""
    text = textwrap.dedent(text).strip("\n")
    return f"```{'text' if text.startswith(('lane ', '>>>')) else 'py'}\n{text}\n```"


def _paragraph(text: str) -> str:
    if text.startswith((" ", "lane  ", ">>>")):
        return _block(text)
    return text.replace("``", "`").replace("Cost:", "*Cost:*").replace("::", ":")


def _parameters(section: griffe.DocstringSectionParameters, function: str, first_seen: _FirstSeen) -> str:
    """A docstring stands alone, so many repeat an argument. The page describes it once, and then links to that."""
    lines, borrowed = [], defaultdict(list)
    for each in section.value:
        description = " ".join(each.description.split())
        owner = first_seen.setdefault((each.name, description), function)
        if owner != function and len(description) > _LONGEST_REPEAT:
            borrowed[owner].append(f"`{each.name}`")
        else:
            lines.append(f"- `{each.name}`: {description}".replace("``", "`"))
    lines += [f"- {', '.join(names)}: As for {_link(owner)}." for owner, names in borrowed.items()]
    return "\n".join(lines)


def _section(section: griffe.DocstringSection, function: str, first_seen: _FirstSeen) -> str:
    match section:
        case griffe.DocstringSectionParameters():
            return _parameters(section, function, first_seen)
        case griffe.DocstringSectionText():
            return "\n\n".join(map(_paragraph, section.value.split("\n\n")))
        case griffe.DocstringSectionExamples():
            return _block("\n\n".join(text for _, text in section.value))
        case griffe.DocstringSectionAdmonition() if section.value.kind == "example":
            return _block(section.value.contents.removeprefix(":"))
        case griffe.DocstringSectionReturns() | griffe.DocstringSectionRaises():
            described = " ".join(each.description for each in section.value)
            return _paragraph(f"*{section.kind.value.capitalize()}:* {' '.join(described.split())}")
    raise ValueError(f"the API page has no place for a docstring's {section.kind.value} section")


def _markdown(source: griffe.Object, first_seen: _FirstSeen, name: str = "") -> str:
    assert source.docstring is not None, f"{source.path} has no docstring"
    parts = source.docstring.parse(warn_missing_types=False)
    return "\n\n".join(_section(each, name, first_seen) for each in parts)


def _entry(name: str, documented: Callable[..., Any], first_seen: _FirstSeen) -> str:
    source = _source(documented)
    prefix = name.removesuffix(source.name)
    signature = f"`{prefix}{call}`\n\n" if (call := _call(source)) else ""
    has_methods = source.is_class and (call or "dataclass" in source.labels)
    methods = [each for each in source.functions.values() if has_methods and each.name[0] != "_"]
    described = "".join(f"\n`.{_signature(each)}`: {_markdown(each, first_seen, name)}\n" for each in methods)
    return f"### {name}\n\n{signature}{_markdown(source, first_seen, name)}\n{described}"


def _twin_row(name: str, twin: Callable[..., Any]) -> str:
    source = _source(twin)
    return f"| `{name.removesuffix(source.name)}{_call(source)}` | {' '.join(_markdown(source, {}).split())} |"


def _contents() -> str:
    return "".join(f"- {title}: {', '.join(map(_link, functions))}\n" for title, functions in sections().items())


def api_page() -> str:
    first_seen: _FirstSeen = {}
    parts = [_INTRODUCTION, _contents()]
    for title, functions in sections().items():
        parts.append(f"## {title}\n")
        if title in (*_LAYERS, "tiling"):
            parts.append(f"{_markdown(_PACKAGE[title], {})}\n")
        parts += [_entry(name, each, first_seen) for name, each in functions.items()]
    parts += [_entry(f"report.{name}", each, first_seen) for name, each in vars(Report).items() if name[0] != "_"]
    twins = {name: getattr(reference, name) for name in reference.__all__ if name != "KEEP"}
    twins |= {name: entry.twin for name, entry in sorted(LAYER_ENTRIES.items()) if entry.layer == "block"}
    parts += [
        f"## reference\n\n{_markdown(_PACKAGE['reference'], {})}\n",
        _TWINS_OF_OPS,
        "| Function | Returns |\n| --- | --- |",
    ]
    return "\n".join([*parts, *map(_twin_row, twins, twins.values())]) + "\n"


def _with_fresh_output(page: str) -> str:
    """The page with the output of each `explain` that it shows, at the width of the manual's lines."""

    def session(found: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as out, mock.patch.dict(os.environ, COLUMNS="120"):
            main(found[1].split())
        lines = [f"$ nkilib-ext {found[1]}", *(line.rstrip() for line in out.getvalue().splitlines())]
        return "\n".join([*lines, "```"])

    return re.sub(r"^\$ nkilib-ext (explain [^\n]*)\n[^`].*?```", session, page, flags=re.DOTALL | re.MULTILINE)


def generated() -> dict[Path, str]:
    files = {DOCS / "api.md": api_page(), DOCS / "prices.md": prices_page()}
    for page in sorted(set(DOCS.glob("*.md")) - set(files)):
        if "$ nkilib-ext explain" in (text := page.read_text(encoding="utf-8")):
            files[page] = _with_fresh_output(text)
    for entry in ENTRIES.values():
        if picture := entry.picture:
            instructions = price(Call(entry.name), (128, picture.columns), "float32", "trn2").instructions
            title = f"{picture.title}, 128 x {picture.columns} float32"
            files[DOCS / "pictures" / f"{picture.file}.svg"] = svg(title, instructions)
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
