"""How two cores share an op's work, its data and its run-time decisions.

Both cores must make the same calls of ``exchange``, ``either`` and ``meet``, in the same order. Trn1's cores can
neither exchange nor wait, so there each one counts as alone and does the whole job.
"""

from ..block.cores import core_count, either, exchange, launched_cores, this_core
from ..block.scratch import Tile

__all__ = ["core_count", "either", "exchange", "is_repeated", "launched_cores", "meet", "share", "shares", "this_core"]


def shares(count: int, multiple: int = 1) -> list[range]:
    """Each core's part of ``range(count)``, cut at a multiple. Core 0 has the first part, and core 1's may be empty."""
    if core_count() == 1:
        return [range(count)]
    middle = min(count, -(-count // (2 * multiple)) * multiple)
    return [range(middle), range(middle, count)]


def share(count: int, multiple: int = 1) -> range:
    """This core's part."""
    return shares(count, multiple)[this_core()]


def is_repeated() -> bool:
    """Whether another core does the same job at the same time, as on Trn1."""
    return launched_cores() > core_count()


def meet(*tensors: Tile) -> None:
    """Wait until both cores have written their parts of these tensors in ``shared_hbm``."""
    if core_count() == 2:
        from nki import lnc

        for tensor in tensors:
            lnc.core_barrier(tensor, (0, 1))
