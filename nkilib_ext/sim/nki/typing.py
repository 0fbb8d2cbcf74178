"""``nki.typing``: annotations, which change nothing in a run."""

from typing import TYPE_CHECKING

from ..machine.names import module_getattr

__all__ = ["tensor"]


class tensor:
    """A tensor argument, with or without its shape: ``x: tensor[128, 512]``."""

    def __class_getitem__(cls, shape: object) -> type["tensor"]:
        return cls


if not TYPE_CHECKING:
    __getattr__ = module_getattr("nki.typing", globals())
