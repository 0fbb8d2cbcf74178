"""How two cores share their data and their run-time decisions.

Both cores must make the same calls of ``exchange`` and ``either``, in the same order. Trn1's cores can neither
exchange nor wait, so there each one counts as alone.
"""

import nki.isa as nisa
import nki.language as nl

from .operators import is_trn1
from .scratch import Scratch, Tile


def launched_cores() -> int:
    return int(nl.num_programs(0)) if nl.program_ndim() > 0 else 1


def core_count() -> int:
    """How many cores share the work."""
    return 1 if is_trn1() else launched_cores()


def this_core() -> int:
    """0 or 1, among the cores that share the work."""
    return int(nl.program_id(0)) if core_count() == 2 else 0


def exchange(mine: Tile, scratch: Scratch | None = None) -> Tile:
    """Send an SBUF tile that starts on lane 0, and return the one that the other core sends. Needs two cores."""
    from nki import lnc  # new in NKI 0.8, so imported only where it is needed

    theirs = (scratch or Scratch()).tile(mine.shape, mine.dtype)
    lnc.sendrecv(src=mine, dst=theirs, send_to_rank=1 - this_core(), recv_from_rank=1 - this_core())
    return theirs


def either(flag: Tile, scratch: Scratch | None = None) -> Tile:
    """The larger of the two cores' flags or counts, so that both take the same branches the same number of times.

    The tile is in SBUF, starts on lane 0, and holds numbers below 2^24.
    """
    if core_count() == 1:
        return flag
    theirs = exchange(flag, scratch)
    nisa.tensor_tensor(dst=theirs, data1=theirs, data2=flag, op=nl.maximum, engine=nisa.engine.vector)
    return theirs
