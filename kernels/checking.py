"""What ``python -m kernels.NAME`` does. This runs on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nkilib_ext

Array = NDArray[Any]
# On a device, AWS bounds the Scalar Engine's exp and reciprocal at 4.8e-5 each. A softmax can suffer that three times:
# in an entry, in the sum, and in the sum's reciprocal.
DEVICE_TOLERANCE = 2e-4


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def check(kernel: Callable[..., Any], reference: Callable[..., Any], *args: Any) -> None:
    """Simulate the kernel, and raise unless every output is close to the reference's."""
    results, wanted = nkilib_ext.simulate(kernel)(*args), reference(*args)
    pairs = list(zip(results, wanted, strict=True)) if isinstance(wanted, tuple) else [(results, wanted)]
    for got, expected in pairs:
        np.testing.assert_allclose(got, expected, rtol=DEVICE_TOLERANCE, atol=1e-4)
    error = max(np.abs(got - expected).max() for got, expected in pairs)
    print(f"{kernel.__name__} on {args[0].shape} {args[0].dtype}, simulated: matches NumPy, largest error {error:.2g}")
