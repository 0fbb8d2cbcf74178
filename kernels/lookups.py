"""Table look-ups within each lane, by one-hot flags. AWS has seen ``nc_n_gather``'s result read stale on a device."""

from nkilib_ext import nisa, nl

from .tiling import Tile, along_rows, pieces, tile

_KEYS_AT_ONCE = 32


def one_hot(keys: Tile, count: int) -> Tile:
    """``(lanes, keys, count)`` flags, for whole numbers below ``count``, which is at most 256."""
    numbers, flags = tile((keys.shape[0], count), nl.bfloat16), tile((*keys.shape, count), nl.bfloat16)
    nisa.iota(dst=numbers, pattern=[[1, count]])
    each_key = keys.expand_dim(2).broadcast(2, count)
    nisa.tensor_tensor(dst=flags, data1=each_key, data2=along_rows(numbers, flags), op=nl.equal)
    return flags


def pick(dst: Tile, table: Tile, flags: Tile) -> None:
    """The entry that each row of flags names. The table must be finite."""
    entries = tile(flags.shape)
    nisa.tensor_tensor(dst=entries, data1=flags, data2=along_rows(table, flags), op=nl.multiply)
    nisa.tensor_reduce(dst=dst, op=nl.add, data=entries, axis=2)


def looked_up(table: Tile, keys: Tile) -> Tile:
    """``table[keys]``, in float32."""
    result = tile(keys.shape)
    for entries, some in zip(pieces(result, 1, _KEYS_AT_ONCE), pieces(keys, 1, _KEYS_AT_ONCE), strict=True):
        pick(entries, table, one_hot(some, table.shape[1]))
    return result
