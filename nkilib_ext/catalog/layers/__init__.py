"""The entries of ``block`` and ``ops``. Every module here holds ``ENTRIES``, and is found without being listed."""

import importlib
import pkgutil

from ..examples import LayerEntry

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
_FOUND = sorted((entry for module in _MODULES for entry in module.ENTRIES), key=lambda entry: entry.layer)
LAYER_ENTRIES: dict[str, LayerEntry] = {entry.name: entry for entry in _FOUND}
