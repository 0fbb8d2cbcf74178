"""``nki.collectives``: it imports, so that modules which mention it load, but every name in it is refused when used."""

from typing import TYPE_CHECKING

from ..machine.names import module_getattr

if not TYPE_CHECKING:
    __getattr__ = module_getattr("nki.collectives", globals())
