"""The entries. Every module here holds one ``FAMILY``, and is found without being listed."""

import importlib
import pkgutil

from ..calls import Call
from ..entry import Case, Entry, Family, Form

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
FAMILIES: list[Family] = sorted((module.FAMILY for module in _MODULES), key=lambda family: family.position)
ENTRIES: dict[str, Entry] = {entry.name: entry for family in FAMILIES for entry in family.entries}
PRIMITIVES = tuple(sorted(ENTRIES))


def case_of(call: Call, shape: tuple[int, ...], dtype: str) -> Case:
    return Case(ENTRIES[call.name], call, Form(shape, dtype))


def cases_on(entry: Entry, tile: Form) -> list[Case]:
    """The entry's cases on the default engine, for the nearest tile that it takes."""
    tile = entry.nearest_tile(tile)
    return [Case(entry, Call(entry.name, **arguments), tile) for arguments in entry.cases(tile)]
