"""How two cores share a matrix.

They split its columns, because then neither needs anything from the other. But half of a short row makes a slow DMA,
so they split the rows of a tall, narrow matrix, and combine their results at the end.
"""

from nkilib_ext import nisa, nl

Tile = nl.NkiTensor
_FEW_COLUMNS = 256
_MANY_ROWS = 512
_LONG_COLUMN = 131072  # rows. One core finishes a lone column of fewer sooner than two that must meet.


def core_count() -> int:
    return int(nl.num_programs(0)) if nl.program_ndim() > 0 else 1


def this_core() -> int:
    return int(nl.program_id(0)) if nl.program_ndim() > 0 else 0


def is_trn1() -> bool:
    return bool(nisa.get_nc_version() == nisa.nc_version.gen2)


def splits_rows(x: Tile) -> bool:
    """If so, each core has rows for every lane. Trn1's cores cannot exchange tiles, so they never do."""
    rows, columns = x.shape
    is_tall = rows >= (_MANY_ROWS if columns > 1 else _LONG_COLUMN)
    return core_count() == 2 and not is_trn1() and columns <= _FEW_COLUMNS and is_tall


def share_start(length: int, core: int) -> int:
    return length * core // core_count()


def own_rows(tensor: Tile) -> Tile:
    rows = tensor.shape[0]
    return tensor[share_start(rows, this_core()) : share_start(rows, this_core() + 1)]


def from_other_core(mine: Tile) -> Tile:
    """Send an SBUF tile that starts on lane 0, and return the one that the other core sends."""
    from nki import lnc  # new in NKI 0.8, and imported here so that kernels that exchange nothing run on 0.7

    theirs = nl.ndarray((nl.tile_size.pmax, *mine.shape[1:]), dtype=mine.dtype, buffer=nl.sbuf)
    theirs = theirs[0 : mine.shape[0]]
    lnc.sendrecv(src=mine, dst=theirs, send_to_rank=1 - this_core(), recv_from_rank=1 - this_core())
    return theirs
