"""``nki.lnc``: barriers and exchanges between the two cores of a launch."""

from typing import TYPE_CHECKING

from ..isa.two_cores import core_barrier, sendrecv, sendrecv_compute
from ..machine.names import module_getattr

__all__ = ["core_barrier", "sendrecv", "sendrecv_compute"]

if not TYPE_CHECKING:
    __getattr__ = module_getattr("nki.lnc", globals())
