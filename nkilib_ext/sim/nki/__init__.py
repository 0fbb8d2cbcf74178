"""What ``import nki`` gives on the embedded backend."""

from types import ModuleType
from typing import TYPE_CHECKING

from ..machine.launching.launch import jit, simulate, simulate_kernel
from ..machine.launching.ranks import multi_rank_simulate
from ..machine.names import module_getattr
from . import collectives, compiler, isa, language, lnc, typing

dtype = language.DType  # AWS's library annotates with it

__all__ = [
    "collectives",
    "compiler",
    "dtype",
    "isa",
    "jit",
    "language",
    "lnc",
    "multi_rank_simulate",
    "simulate",
    "simulate_kernel",
    "typing",
]


def _modules() -> dict[str, ModuleType]:
    """Every module of NKI, by the name under which it is imported."""
    modules = {f"nki.{name}": globals()[name] for name in __all__ if isinstance(globals()[name], ModuleType)}
    return modules | {"nki.isa.constants": isa.constants}


if not TYPE_CHECKING:
    __getattr__ = module_getattr("nki", globals())
