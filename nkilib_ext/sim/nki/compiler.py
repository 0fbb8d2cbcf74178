"""``nki.compiler``: the options that ``nki.jit`` hands to AWS's compiler. They change nothing in a simulation."""

from typing import TYPE_CHECKING

from ..machine.launching.jit_options import (
    AddressRotation,
    Allocation,
    AllocationMode,
    CompileConfig,
    OptLevel,
    SchedulingHeuristic,
    SpecializationConfig,
)
from ..machine.names import module_getattr

__all__ = [
    "AddressRotation",
    "Allocation",
    "AllocationMode",
    "CompileConfig",
    "OptLevel",
    "SchedulingHeuristic",
    "SpecializationConfig",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr("nki.compiler", globals())
