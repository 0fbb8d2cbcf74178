"""What is recorded about one published measurement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Source:
    """Where a time was published, and who is to be credited for it."""

    credit: str
    repository: str
    revision: str
    path: str
    timing: str  # how they took the time
    includes_launch: bool
    held_out: bool = False  # no rule or price of the model may be chosen with these times in view

    @property
    def link(self) -> str:
        return f"https://github.com/{self.repository}/blob/{self.revision}/{self.path}"


@dataclass(frozen=True)
class Input:
    """An array that a kernel takes. The tests draw its values from ``low`` to ``high``."""

    shape: tuple[int, ...]
    dtype: DTypeLike = np.float32
    low: float = -1.0
    high: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A kernel at the sizes where somebody timed it."""

    name: str
    source: Source
    target: str = "trn2"
    measured_us: float


@dataclass(frozen=True, kw_only=True)
class OutsideCase(Timing):
    """A kernel that is run unchanged from a checkout. Its code is not in this repository."""

    checkouts: tuple[str, ...]  # the folders that it is imported from, under ``MEASURED_CHECKOUTS``
    call: Callable[[], tuple[Any, Sequence[Any]]]  # imports the kernel, and returns it with its arguments


@dataclass(frozen=True, kw_only=True)
class Case(Timing):
    """A kernel that is written again here, so that the tests can check it."""

    kernel: Callable[..., Any]
    reference: Callable[..., Array]  # NumPy's result for the same operands, or the first of several
    operands: Callable[..., Sequence[Input | int]]  # takes the sizes by name
    options: Mapping[str, Any] = field(default_factory=dict)  # for the kernel alone
    sizes: Sizes
    # The sizes that are too large to simulate quickly, each with two smaller values to extend from.
    samples: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    # The sizes that the test makes smaller.
    small: Sizes = field(default_factory=dict)
    # Where the measurement is the difference of two runs: the sizes that differ in the shorter one.
    shorter_run: Sizes | None = None
    # The measured run moved tiles out to HBM and back, because they far outgrow SBUF. It is never simulated in full.
    spills: bool = False

    def arguments(self, sizes: Sizes, fill: Callable[[Input], Array]) -> list[Array | int]:
        """The kernel's operands, with ``sizes`` in place of the measured ones that it names."""
        operands = self.operands(**{**self.sizes, **sizes})
        return [fill(each) if isinstance(each, Input) else each for each in operands]
