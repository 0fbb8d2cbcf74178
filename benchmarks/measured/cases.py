"""Every measured kernel, in the order of the table."""

from .kernels import autotune, convolution, mamba, streaming, trn3_rates, tutorial_matmul

CASES = [
    *tutorial_matmul.CASES,
    *autotune.CASES,
    *streaming.CASES,
    *convolution.CASES,
    *trn3_rates.CASES,
    *mamba.CASES,
]
