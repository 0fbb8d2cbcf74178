"""NumPy twins of ``nkilib_ext.ops``, with the same arguments and results."""

from ..lanes import with_plain_arguments
from . import counting, reductions, rows, sampling, selection
from .counting import *
from .reductions import *
from .rows import *
from .sampling import *
from .selection import *

__all__ = []
__all__ += counting.__all__
__all__ += reductions.__all__
__all__ += rows.__all__
__all__ += sampling.__all__
__all__ += selection.__all__
__all__.sort()

globals().update({name: with_plain_arguments(globals()[name]) for name in __all__})
