"""Every measured kernel, in the order of the table."""

from .case import Case
from .kernels import (
    autotune,
    block_sizes,
    convolution,
    mamba,
    nkibench_attention,
    nkibench_elementwise,
    nkibench_matmuls,
    softmax,
    streaming,
    trn3_rates,
    tutorial_matmul,
)
from .pricing import modelled_us

_MODULES = (
    tutorial_matmul,
    autotune,
    block_sizes,
    streaming,
    softmax,
    convolution,
    trn3_rates,
    mamba,
    nkibench_elementwise,
    nkibench_matmuls,
    nkibench_attention,
)
CASES: list[Case] = [case for module in _MODULES for case in module.CASES]
BY_NAME = {case.name: case for case in CASES}


def price_by_name(name: str, *, full: bool) -> tuple[float, float | None]:
    """The extended time, and the time in full if it is wanted. A worker gets a name, as lambdas cannot be sent."""
    case = BY_NAME[name]
    checked = (full or case.checks_extension) and case.samples and not case.spills
    return modelled_us(case), modelled_us(case, in_full=True) if checked else None
