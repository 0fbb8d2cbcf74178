"""NumPy twins of ``nkilib_ext.ops``, with the same arguments and results."""

from ..lanes import with_plain_arguments

__all__: list[str] = []
__all__.sort()

globals().update({name: with_plain_arguments(globals()[name]) for name in __all__})
