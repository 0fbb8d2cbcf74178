"""Byte-addressed storage, with a mark beside each byte that says whether it holds written data."""

import numpy as np

from .dtypes import Array

UNWRITTEN = 0
CLEAN = 255
# Any other mark says that the byte derives from an unwritten one, and indexes the read that began it (see origins.py).
# Earlier reads have smaller marks, so the minimum of several marks names the first read.


class Memory:
    """The bytes of one tensor, or of a whole SBUF or PSUM for the tiles that ``address=`` places in it."""

    __slots__ = ("clean", "data", "marks", "pitch", "stamps", "written")

    def __init__(self, lanes: int, pitch: int) -> None:
        self.pitch = pitch
        self.data: Array = np.zeros(lanes * pitch, np.uint8)
        # Most tiles are wholly written or not at all; `clean` says which, for as long as `marks` is None.
        self.marks: Array | None = None
        self.clean = False
        self.written = False  # by an instruction
        self.stamps: Array | None = None  # in PSUM, what last wrote each element: see Operand.stamps

    def all_marks(self) -> Array:
        if self.marks is None:
            size = self.data.size
            self.marks = np.full(size, CLEAN, np.uint8) if self.clean else np.zeros(size, np.uint8)
            self.clean = False
        return self.marks

    def mark_all_clean(self) -> None:
        self.marks, self.clean = None, True
