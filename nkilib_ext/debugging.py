"""A look at a tile's values from inside a simulated kernel."""

from typing import Any

import numpy as np

from .backend import require_embedded
from .sim.language import debugging


def peek(tile: Any) -> np.ma.MaskedArray[Any, Any]:
    """Return a copy of a tensor's values as a masked array. It changes neither the run nor its profile.

    Elements that nothing has written, or that were computed from such elements, are masked. Floats that NumPy lacks,
    such as bfloat16, come as float32. This is for debugging on the embedded simulator: a kernel that calls it does not
    compile. For example::

        assert peek(sums).max() < 100

    Args:
        tile: A tensor or a view, in SBUF, PSUM or HBM.
    """
    require_embedded("peek")
    return debugging.peek(tile)
