"""A case with data in its tiles, ready to run."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import nki.isa as nisa
import numpy as np

from .. import sdk
from ..sim.machine.dtypes import Array
from .calls import DEFAULT
from .device import OPS, Invocation, Tile, call_and_store, register
from .entry import Case
from .parts import sample_values


class Trial(NamedTuple):
    case: Case
    tiles: dict[str, Array]  # by operand: the outputs as they are before the call, and then the inputs

    @property
    def dst_dtype(self) -> np.dtype[Any]:
        """That of the first output."""
        return next(iter(self.tiles.values())).dtype

    def kernel_arguments(self, function: Callable[..., None] | None = None) -> tuple[str, *tuple[Array, ...]]:
        """For ``call_and_store``. With a function, that is called in the primitive's place."""
        return invocation(self.case, function), *self.tiles.values()


def prepare(case: Case, main: Array | None = None, seed: int = 0, blank: bool = False) -> Trial:
    """Fill the tiles with ``main``, with the arrays that the call holds, and the rest with samples.

    Args:
        case: What to run.
        main: The first input, of the case's form.
        seed: For the samples.
        blank: Use zeros for values, which is quicker and costs the same. Flags and indices are still samples.
    """
    rng, entry = np.random.default_rng(seed), case.entry
    keeps_old_dst = "dst" in inspect.signature(entry.reference).parameters
    tiles = {}
    for operand in case.operands:
        given, form = case.arguments.get(operand.name), case.form(operand)
        if main is not None and operand in entry.inputs[:1]:
            given = main
        if isinstance(given, np.ndarray):
            tiles[operand.name] = given
        elif (blank and operand.sample is sample_values) or (operand in entry.outputs and not keeps_old_dst):
            tiles[operand.name] = form.zeros()
        else:
            tiles[operand.name] = operand.sample(rng, form, case)
    return Trial(case, tiles)


def invocation(case: Case, function: Callable[..., None] | None = None) -> str:
    """Register the case's call, with NKI's own values as its arguments, and give the key for ``issue``."""
    parameters = list(inspect.signature(function).parameters if function else case.entry.parameters)
    tiles = [operand.name for operand in case.operands]
    arguments: dict[str, Any] = {**case.arguments, **dict.fromkeys(tiles)}
    arguments["engine"] = getattr(nisa.engine, "unknown" if case.engine == DEFAULT else case.engine)
    if isinstance(arguments.get("op"), str):
        arguments["op"] = OPS[arguments["op"]]
    call = Invocation(
        function=function or case.entry.function,
        arguments=tuple(arguments[name] for name in parameters),
        tile_positions=tuple(parameters.index(name) for name in tiles),
        outputs=len(case.entry.outputs),
        alloc_position=parameters.index("alloc") if "alloc" in parameters else None,
    )
    return register(call)


def _copy(dst: Tile, src: Tile) -> None:
    nisa.tensor_copy(dst=dst, src=src, engine=nisa.engine.vector)


@functools.cache
def why_unusable(step: sdk.Step, target: str = "trn2", cores: int = 1) -> str | None:
    """Why this SDK cannot take the step, or None if it can. It tries a plain copy, passed just as a case is."""
    key = register(Invocation(_copy, (None, None), tile_positions=(0, 1), outputs=1, alloc_position=None))
    try:
        step(call_and_store, (key, *(np.zeros((128, 4), np.float32) for _ in range(2))), target, cores)
    except Exception as error:  # an undocumented interface can change in any way
        return in_one_line(error)
    return None


def in_one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
