"""What the tests of two cores share."""

import numpy as np

from nkilib_ext import nki, nl, simulate

X = np.arange(32, dtype=np.float32).reshape(2, 4, 4)
BOTH = (0, 1)


def on_two_cores(kernel, *args, **options):
    return simulate(nki.jit(kernel)[2], **options)(*args)


def shared(shape=X.shape):
    return nl.ndarray(shape, nl.float32, nl.shared_hbm)


def filled(value):
    return nl.full((4, 4), float(value), nl.float32)
