"""The cases that ``nkilib-ext selftest`` runs, for the primitives, ``block`` and ``ops`` alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..sim.machine.dtypes import Array
from .device import call_and_store
from .entries import ENTRIES, PRIMITIVES, cases_on
from .entry import Case, Form
from .examples import Example, LayerEntry
from .expectations import mismatch
from .layers import LAYER_ENTRIES
from .trials import prepare

NAMES = (*PRIMITIVES, *LAYER_ENTRIES)
# Between them these reach every route of the primitives: narrow and wide, whole and ragged, packed and exact.
_TILES = (
    Form((128, 512), "float32"),
    Form((128, 8), "float32"),
    Form((100, 301), "bfloat16"),
    Form((45, 130), "int32"),
    Form((7, 3), "uint8"),
)


class Launch(NamedTuple):
    kernel: Callable[..., Any]
    arguments: tuple[Any, ...]
    mismatch: Callable[[Sequence[Array]], str | None]  # how the kernel's results differ from the twin's, if they do


class SelfTest(NamedTuple):
    name: str  # the function's
    label: str
    prepare: Callable[[], Launch]  # draws the data


def _of_case(case: Case) -> Launch:
    trial = prepare(case)
    return Launch(call_and_store, trial.kernel_arguments(), partial(mismatch, trial))


def _of_example(entry: LayerEntry, example: Example) -> Launch:
    arguments = example.drawn()
    return Launch(*entry.launch(arguments), partial(entry.mismatch, arguments))


def self_tests(name: str) -> list[SelfTest]:
    if layered := LAYER_ENTRIES.get(name):
        return [SelfTest(name, f"{name}({each})", partial(_of_example, layered, each)) for each in layered.examples]
    entry = ENTRIES[name]
    tiles = dict.fromkeys(entry.nearest_tile(tile) for tile in _TILES if tile.dtype in entry.dtypes)
    cases = [each for tile in tiles for case in cases_on(entry, tile) for each in case.on_each_engine()]
    return [SelfTest(name, repr(case), partial(_of_case, case)) for case in cases]
