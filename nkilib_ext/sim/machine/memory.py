"""Byte-addressed storage, with a mark beside each byte that says whether it holds written data."""

import numpy as np

from .dtypes import Array

UNWRITTEN = 0
CLEAN = 255
# A mark between them says that the byte is undefined, and indexes the place where that began (see origins.py).
# Earlier places have smaller marks, so the minimum of several marks names the first.
# With trap_nan=True, the marks from FIRST_NAN on belong to defined bytes, and index the instruction that made a NaN.
FIRST_NAN = 192
READ_NAN = CLEAN - 1  # of any other NaN, while an instruction reads it; never stored

# Once glibc has freed a large block, it keeps smaller ones for reuse. Until then it returns each tile's temporaries to
# the system, and faulting their pages in again takes longer than the arithmetic.
np.empty(2**24, np.uint8)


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
