"""Data across the lanes of a NeuronCore."""

from . import backend as backend

__version__ = "0.1.0"
