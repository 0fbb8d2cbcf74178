"""NumPy twins of ``nkilib_ext.block``. A tile is an array of two axes, and a column comes back with one lane."""

from ..lanes import with_plain_arguments
from . import counting, reductions, selection, transfers
from .counting import *
from .reductions import *
from .selection import *
from .transfers import *

__all__ = []
__all__ += counting.__all__
__all__ += reductions.__all__
__all__ += selection.__all__
__all__ += transfers.__all__
__all__.sort()

globals().update({name: with_plain_arguments(globals()[name]) for name in __all__})
