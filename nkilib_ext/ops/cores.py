"""How two cores share an op's work, its data and its run-time decisions.

Both cores must make the same calls of ``exchange``, ``either`` and ``meet``, in the same order. Trn1's cores can
neither exchange nor wait, so there each one counts as alone and does the whole job.
"""

import nki.isa as nisa
import nki.language as nl

from ..block.scratch import Scratch, Tile


def launched_cores() -> int:
    return int(nl.num_programs(0)) if nl.program_ndim() > 0 else 1


def core_count() -> int:
    """How many cores share the work."""
    return 1 if nisa.get_nc_version() == nisa.nc_version.gen2 else launched_cores()


def this_core() -> int:
    return int(nl.program_id(0)) if core_count() == 2 else 0


def share(count: int, multiple: int = 1) -> range:
    """This core's part of ``range(count)``, cut at a multiple. Core 0 has the first part, and core 1's may be empty."""
    if core_count() == 1:
        return range(count)
    middle = min(count, -(-count // (2 * multiple)) * multiple)
    return range(middle, count) if this_core() else range(middle)


def exchange(mine: Tile) -> Tile:
    """Send an SBUF tile that starts on lane 0, and return the one that the other core sends. Needs two cores."""
    from nki import lnc  # new in NKI 0.8, so imported only where it is needed

    theirs = Scratch().tile(mine.shape, mine.dtype)
    lnc.sendrecv(src=mine, dst=theirs, send_to_rank=1 - this_core(), recv_from_rank=1 - this_core())
    return theirs


def either(flag: Tile) -> Tile:
    """The larger of the two cores' flags or counts, so that both take the same branches the same number of times.

    The tile is in SBUF, starts on lane 0, and holds numbers below 2^24.
    """
    if core_count() == 1:
        return flag
    theirs = exchange(flag)
    nisa.tensor_tensor(dst=theirs, data1=theirs, data2=flag, op=nl.maximum, engine=nisa.engine.vector)
    return theirs


def meet(*tensors: Tile) -> None:
    """Wait until both cores have written their parts of these tensors in ``shared_hbm``."""
    if core_count() == 2:
        from nki import lnc

        for tensor in tensors:
            lnc.core_barrier(tensor, (0, 1))
