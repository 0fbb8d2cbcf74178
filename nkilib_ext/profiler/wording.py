"""How times, places and waits are put into words, in the terminal and on the page alike."""

import os
from typing import Any

from .model.graph import Reason

ENGINE_NAMES = {"dma": "DMA", "tensor": "Tensor", "vector": "Vector", "scalar": "Scalar", "gpsimd": "GpSimd"}
# Each is completed by the instruction that was waited for.
WAITS = {
    Reason.data.value: "the result of",
    Reason.reuse.value: "a tile in use by",
    Reason.space.value: "memory held by",
    Reason.engine.value: "its engine, after",
    Reason.table.value: "a function table, after",
    Reason.partner.value: "the other core's",
}
_LONGEST_FILE_NAME = 28


def printable(text: str) -> str:
    """Users' names may hold anything; a terminal must not obey it."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def microseconds(ns: float) -> str:
    return f"{ns / 1000:,.2f} us"


def share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "-"


def place(file: str, line: int) -> str:
    return f"{os.path.basename(file)[-_LONGEST_FILE_NAME:]}:{line}"


def stall_in_words(stall: dict[str, Any]) -> str:
    if stall["name"] is None:
        return "a function table"
    return f"{WAITS[stall['reason']]} {stall['name']}, {place(stall['file'], stall['line'])}"
