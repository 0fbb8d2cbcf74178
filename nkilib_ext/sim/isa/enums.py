"""The enumerations of ``nki.isa``, under AWS's names and values."""

from enum import Enum, EnumType
from functools import total_ordering
from typing import TYPE_CHECKING, Any

from ..machine.names import no_such_name


class _NamesTheNearest(EnumType):
    if not TYPE_CHECKING:

        def __getattr__(cls, name: str) -> Any:
            members = vars(cls).get("_member_map_", {})
            if name in members:  # Python 3.11 looks its members up here
                return members[name]
            no_such_name(f"nisa.{cls.__name__}", name, members)


class _Enum(Enum, metaclass=_NamesTheNearest):
    pass


class engine(_Enum):
    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class reduce_cmd(_Enum):
    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class dge_mode(_Enum):
    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class dma_engine(_Enum):
    dma = 1
    gpsimd_dma = 2


class oob_mode(_Enum):
    error = 0
    skip = 1


class matmul_perf_mode(_Enum):
    none = "none"
    double_row = "double_row"


@total_ordering
class nc_version(_Enum):
    gen2 = 2
    gen3 = 3
    gen4 = 4

    def __lt__(self, other: "nc_version") -> bool:
        return bool(self.value < other.value)
