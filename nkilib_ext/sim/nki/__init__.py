"""What ``import nki`` gives on the embedded backend."""

from typing import TYPE_CHECKING, NoReturn

from ..machine.errors import missing_attribute
from ..machine.launch import jit, simulate, simulate_kernel
from . import collectives, isa, language, typing

dtype = language.DType  # AWS's library annotates with it

__all__ = ["collectives", "dtype", "isa", "jit", "language", "simulate", "simulate_kernel", "typing"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        missing_attribute("nki", name)
