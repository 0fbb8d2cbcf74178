"""NumPy twins of the primitives, under the same names: the obvious way to get each result, not the same algorithm.

Each takes arrays of NumPy, torch or JAX with the lanes on axis 0, and returns in NumPy what the primitive would write.
It has the primitive's arguments without the destinations, ``engine`` and ``alloc``, plus whatever only the destination
told. ``op`` is a NumPy ufunc or the ``nl`` operator of the same name.
"""

from . import block as block
from . import combining, divergence, indexing, moves, segments, selection
from . import ops as ops
from .combining import *
from .divergence import *
from .indexing import *
from .lanes import with_plain_arguments
from .moves import *
from .segments import *
from .selection import *

__all__ = []
__all__ += combining.__all__
__all__ += divergence.__all__
__all__ += indexing.__all__
__all__ += moves.__all__
__all__ += segments.__all__
__all__ += selection.__all__
__all__.sort()

# Here, and not on each twin, so that a new one cannot be forgotten.
globals().update({name: with_plain_arguments(globals()[name]) for name in __all__ if name.islower()})
