"""Looking at values, and the annotations that steer AWS's compiler and profiler."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..machine.dtypes import SIZE
from ..machine.errors import Rule, find_caller, refuse
from ..machine.run import current
from ..machine.tensors import display
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.events import ProfilerRegion

_NOT_IN_A_LABEL = ",@#|"
_MOST_PEEKED = 2**27  # elements; a view that repeats its elements is free, but its copy is not


def _checked(role: str, tensor: object) -> NkiTensor:
    if not isinstance(tensor, NkiTensor):
        refuse(Rule.ARGUMENT, f"{role} must be a tensor, got {type(tensor).__name__}", "use Python's print for it")
    return tensor


def peek(tile: NkiTensor) -> np.ma.MaskedArray[Any, Any]:
    size = _checked("tile", tile).size
    if size > _MOST_PEEKED and size * SIZE[tile.dtype] > tile._allocation.lanes * tile._allocation.lane_bytes:
        problem = f"the view repeats its elements to {size:,}, and peek copies at most {_MOST_PEEKED:,} of such a view"
        refuse(Rule.LIMIT, problem, "peek at a slice of it, or print it")
    return display.masked(tile._contents(), tile.dtype)


def device_print(print_prefix: str, tensor: NkiTensor) -> None:
    """Print the prefix and the tensor's values at once, as AWS's simulator does."""
    if not isinstance(print_prefix, str):
        problem = f"print_prefix must be a string, got {type(print_prefix).__name__}"
        refuse(Rule.ARGUMENT, problem, 'write nl.device_print("x", x)')
    if _checked("tensor", tensor).buffer.value == "psum":
        refuse(Rule.BUFFER, "tensor is in PSUM, which a device cannot print", "print nl.copy(x), or use Python's print")
    print(f"{print_prefix}\n{display.as_text(tensor._contents(), tensor.dtype)}")


@contextmanager
def no_reorder() -> Iterator[None]:
    """No result changes, but the profiler keeps each engine's instructions in the order written."""
    core = current()
    outer = core.ordered_block
    core.ordered_block = outer or object()
    try:
        yield
    finally:
        core.ordered_block = outer


def profiler_region_open(label: str, color: str = "") -> None:
    """Begin a named region of the profiler's timeline. ``color`` is a CSS colour."""
    if not isinstance(label, str) or set(label) & set(_NOT_IN_A_LABEL):
        refuse(Rule.ARGUMENT, f"label is {label!r}", f"pass a string with none of {' '.join(_NOT_IN_A_LABEL)}")
    if not isinstance(color, str | None):
        refuse(Rule.ARGUMENT, f"color is {color!r}", 'pass a CSS colour as a string, such as "#4CAF50"')
    core = current()
    core.run.deferred.open_regions[core.program] += (ProfilerRegion(label, color or "", find_caller().site),)


def profiler_region_close() -> None:
    core = current()
    regions = core.run.deferred.open_regions[core.program]
    if not regions:
        refuse(Rule.ARGUMENT, "no profiler region is open", "call nl.profiler_region_open(label) first")
    core.run.deferred.open_regions[core.program] = regions[:-1]
