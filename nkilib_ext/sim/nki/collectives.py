"""``nki.collectives``: it imports, so that modules which mention it load, but every name in it is refused."""

from typing import TYPE_CHECKING, NoReturn

from ..machine.errors import missing_attribute

if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        missing_attribute("nki.collectives", name)
