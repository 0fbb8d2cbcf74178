"""Lets a lower layer call a function of ``nki.language`` without importing it.

``tile + 1`` and ``nl.add(x, y)`` issue instructions, yet the instructions are defined in terms of tiles and of
``nl.add``. The language layer breaks that circle by registering its functions here when it is imported.
"""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

LOWERINGS: dict[str, Callable[..., Any]] = {}


def lowering(function: _Function) -> _Function:
    """Register a function under its own name."""
    LOWERINGS[function.__name__] = function
    return function
