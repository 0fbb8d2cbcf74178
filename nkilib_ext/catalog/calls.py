"""A call of a primitive as plain data, before any tile is chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

DEFAULT = "default"  # the engine of a call that names none: nisa.engine.unknown


@dataclass(frozen=True)
class AsTile:
    """An argument that is passed as a tile of sample data, such as ``mask=AsTile(dtype="float32")``."""

    wide: bool | None = None  # true for all the columns, false for one; by default as the entry says
    dtype: str | None = None


class Call:
    """A primitive's name, its engine, and its own arguments, as in ``Call("reduce", op="maximum", width=24)``.

    An operator goes by its name. An operand other than the main one may be given as an array, or as an ``AsTile``.
    ``dst_dtype`` sets the dtype of the first output. An argument that is ``None`` counts as left out.
    """

    def __init__(self, name: str, engine: str = DEFAULT, **arguments: Any) -> None:
        self.name = name
        self.engine = engine
        given = {key: value for key, value in arguments.items() if value is not None}
        self.arguments: Mapping[str, Any] = MappingProxyType(given)

    def but(self, **changes: Any) -> "Call":
        """The same call with another name, engine or arguments."""
        return Call(**{"name": self.name, "engine": self.engine, **self.arguments, **changes})

    def _key(self) -> tuple[Any, ...]:
        values = ((key, id(each) if isinstance(each, np.ndarray) else each) for key, each in self.arguments.items())
        return self.name, self.engine, frozenset(values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        words = [] if self.engine == DEFAULT else [f"engine={self.engine}"]
        for key, value in self.arguments.items():
            shown = f"<{value.shape} {value.dtype}>" if isinstance(value, np.ndarray) else value
            words.append(f"{key}={shown}")
        return f"{self.name}({', '.join(words)})"
