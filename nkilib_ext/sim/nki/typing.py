"""``nki.typing``: annotations, which change nothing in a run."""

from typing import TYPE_CHECKING, NoReturn

from ..machine.errors import missing_attribute

__all__ = ["tensor"]


class tensor:
    """A tensor argument, with or without its shape: ``x: tensor[128, 512]``."""

    def __class_getitem__(cls, shape: object) -> type["tensor"]:
        return cls


if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        missing_attribute("nki.typing", name)
