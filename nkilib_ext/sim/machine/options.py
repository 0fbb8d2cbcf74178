"""The choices that a launch is made with, and the limits on its size."""

import os
import sys
from dataclasses import dataclass, field
from typing import NamedTuple


class Limit(NamedTuple):
    """A bound on the size of one launch, far above real kernels, which an environment variable can raise."""

    variable: str
    default: int

    def read(self) -> int:
        text = os.environ.get(self.variable)
        if not text:
            return self.default
        if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) > 0):
            raise ValueError(f"{self.variable} must be a positive whole number, got {text!r}")
        return int(text)

    def read_unless_long(self) -> int:
        """Whoever allows more instructions means a long run, which this limit's default would cut short."""
        is_lifted = not os.environ.get(self.variable) and MAX_INSTRUCTIONS.read() > MAX_INSTRUCTIONS.default
        return sys.maxsize if is_lifted else self.read()

    def way_out(self) -> str:
        return f"if that is meant, raise the limit with the environment variable {self.variable}"


MAX_HBM_BYTES = Limit("NKILIB_EXT_MAX_HBM_BYTES", 32 * 2**30)
MAX_INSTRUCTIONS = Limit("NKILIB_EXT_MAX_INSTRUCTIONS", 10_000_000)
# No count of instructions or elements bounds the time: an element of a gelu takes 100 times as long as one of a copy.
MAX_SECONDS = Limit("NKILIB_EXT_MAX_SECONDS", 120)
MAX_TRACE_BYTES = Limit("NKILIB_EXT_MAX_TRACE_BYTES", 3 * 2**29)
MAX_WHILE_ITERATIONS = Limit("NKILIB_EXT_MAX_WHILE_ITERATIONS", 10_000)  # of one loop; a counted loop always ends


@dataclass(frozen=True)
class Options:
    target: str | None = None  # by default the environment's, and failing that Trn2
    hostile: bool = False  # settle open questions about the hardware unkindly
    record: bool = False  # keep an event for every instruction
    trap_nan: bool = False  # stop if a NaN that the kernel made reaches an output
    max_hbm_bytes: int = field(default_factory=MAX_HBM_BYTES.read)
    max_instructions: int = field(default_factory=MAX_INSTRUCTIONS.read)
    max_seconds: int = field(default_factory=MAX_SECONDS.read_unless_long)
    max_trace_bytes: int = field(default_factory=MAX_TRACE_BYTES.read_unless_long)
    max_while_iterations: int = field(default_factory=MAX_WHILE_ITERATIONS.read)
