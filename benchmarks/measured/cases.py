"""Every measured kernel, in the order of the table."""

from .case import Case, OutsideCase
from .kernels import (
    autotune,
    block_sizes,
    convolution,
    delta_decode,
    delta_prefill,
    mamba,
    nkibench_attention,
    nkibench_elementwise,
    nkibench_matmuls,
    selective_scan,
    softmax,
    streaming,
    trn3_rates,
    tutorial_matmul,
)
from .outside import megakernel, nakb
from .pricing import price
from .recorded import Result

_MODULES = (
    tutorial_matmul,
    autotune,
    block_sizes,
    streaming,
    softmax,
    convolution,
    delta_decode,
    delta_prefill,
    selective_scan,
    trn3_rates,
    mamba,
    nkibench_elementwise,
    nkibench_matmuls,
    nkibench_attention,
)
CASES: list[Case] = [case for module in _MODULES for case in module.CASES]
TIMINGS: list[Case | OutsideCase] = [*CASES, *nakb.CASES, *megakernel.CASES]
BY_NAME = {case.name: case for case in TIMINGS}


def price_by_name(name: str, *, in_full: bool) -> Result:
    """For a worker process, which gets a name because lambdas cannot be sent."""
    return price(BY_NAME[name], in_full)
