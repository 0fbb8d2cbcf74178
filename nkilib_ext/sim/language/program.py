"""What a kernel can ask at trace time: ranges, its place in the launch, the target and its sizes."""

from typing import TYPE_CHECKING, NoReturn

from ...chips import LANES, PSUM_BANK_BYTES, PSUM_BYTES, Target, find_target
from ..isa.enums import nc_version
from ..machine.errors import Rule, refuse
from ..machine.names import no_such_name
from ..machine.run import ACTIVE, current
from ..machine.tensors.layout import RunTimeIndex, Window, whole
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.events import MemoryRegion


def ds(start: int | NkiTensor | RunTimeIndex, size: int) -> slice | Window:
    if isinstance(start, NkiTensor | RunTimeIndex):
        return Window(start, whole(size, "size"))
    start = whole(start, "start")
    return slice(start, start + whole(size, "size"))


def static_range(start: int, stop: int | None = None, step: int = 1) -> range:
    return range(0, start, step) if stop is None else range(start, stop, step)


affine_range = sequential_range = static_range  # all three are unrolled


def _check_axis(axis: int) -> None:
    if axis != 0:
        refuse(Rule.RANGE, f"the launch grid has no axis {axis!r}", "use axis 0")


def program_id(axis: int = 0) -> int:
    _check_axis(axis)
    return current().program


def num_programs(axes: int = 0) -> int:
    _check_axis(axes)
    return current().run.programs


def program_ndim() -> int:
    return int(current().run.has_grid)


def _target() -> Target:
    core = ACTIVE.get()
    return find_target(None) if core is None else core.run.target


def get_nc_version() -> nc_version:
    return nc_version(_target().generation)


def get_nc_sub_version() -> int:
    """The simulator models the first revision of each chip."""
    return 0


def is_sbuf(buffer: MemoryRegion) -> bool:
    return buffer is MemoryRegion.sbuf


def is_psum(buffer: MemoryRegion) -> bool:
    return buffer is MemoryRegion.psum


def is_on_chip(buffer: MemoryRegion) -> bool:
    return is_sbuf(buffer) or is_psum(buffer)


def is_hbm(buffer: MemoryRegion) -> bool:
    return buffer in (MemoryRegion.private_hbm, MemoryRegion.shared_hbm)


class TileSize:
    pmax = gemm_stationary_fmax = LANES
    psum_fmax = psum_bank_fmax = gemm_moving_fmax = bn_stats_fmax = PSUM_BANK_BYTES // 4
    psum_fmax_bytes = psum_bank_fmax_bytes = PSUM_BANK_BYTES
    psum_num_banks = PSUM_BYTES // PSUM_BANK_BYTES
    psum_min_align, sbuf_min_align = 4, 1

    @property
    def sbuf_size_bytes(self) -> int:
        return LANES * _target().physical_sbuf_bytes

    @property
    def sbuf_fmax_bytes(self) -> int:
        return _target().sbuf_bytes

    @property
    def sbuf_fmax(self) -> int:
        return self.sbuf_fmax_bytes // 4

    total_available_sbuf_size = sbuf_fmax_bytes

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            no_such_name("nl.tile_size", name, dir(TileSize))


tile_size = TileSize()
