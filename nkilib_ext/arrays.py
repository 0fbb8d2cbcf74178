"""The arrays of NumPy, torch and JAX, as NumPy sees them. Neither framework is imported unless the caller did so."""

import sys
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    """Whether it is an array of any framework. NumPy's scalars are numbers."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.generic)


def as_numpy(array: Any) -> NDArray[Any]:
    """The same memory, without a copy. A JAX array comes read-only."""
    if not is_torch(array):
        return np.asarray(array)
    import torch

    # torch exports none of the narrow floats, so the elements cross as integers of their size.
    name = str(array.dtype).removeprefix("torch.")
    integers = array.detach().view(getattr(torch, f"int{8 * array.element_size()}"))
    return np.asarray(integers).view(getattr(ml_dtypes, name, name))
