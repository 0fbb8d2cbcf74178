"""The way out of a common mistake with an instruction works when it is followed."""

import re

import numpy as np
import pytest

from nkilib_ext import SimulationError, nisa, nl, peek, simulate

pytestmark = pytest.mark.embedded
NAMES = {"nisa": nisa, "nl": nl, "np": np, "array": np.full((2, 2), 5, np.float32)}


def run(line):
    """What the line leaves in ``x``, where ``x`` is a tile of 6 and ``y`` a tile of 2."""

    def kernel():
        x, y = nl.full((2, 2), 6.0, nl.float32), nl.full((2, 2), 2.0, nl.float32)
        exec(line, NAMES | {"x": x, "y": y})
        return peek(x)

    return simulate(kernel, hostile=True)()


@pytest.mark.parametrize(
    ("bad", "way_out", "good", "wanted"),
    [
        ("tensor_tensor(x, x, y, nl.divide)", "reciprocal", "tensor_tensor(x, x, nl.reciprocal(y), nl.multiply)", 3),
        ("tensor_scalar(x, x, nl.divide, 2.0)", "1 / y", "tensor_scalar(x, x, nl.multiply, 1 / 2.0)", 3),
        ("tensor_tensor(x, x, y, np.add)", "use nl.add", "tensor_tensor(x, x, y, nl.add)", 8),
        ("tensor_tensor(x, x, y, 'minimum')", "use nl.minimum", "tensor_tensor(x, x, y, nl.minimum)", 2),
        ("tensor_tensor(x, x, 1.0, nl.add)", "nisa.tensor_scalar", "tensor_scalar(x, x, nl.add, 1.0)", 7),
        ("tensor_copy(x, 1.0)", "nl.full", "tensor_copy(x, nl.full(x.shape, 1.0, x.dtype))", 1),
        ("dma_copy(x, array)", "nl.shared_constant", "dma_copy(x, nl.shared_constant(array))", 5),
    ],
)
def test_the_way_out_works(bad, way_out, good, wanted):
    with pytest.raises(SimulationError, match="way out: .*" + re.escape(way_out)):
        run(f"nisa.{bad}")
    assert (run(f"nisa.{good}") == wanted).all()


def test_every_dtype_that_an_error_offers_is_taken():
    line = "z = nl.zeros((2, 2), {!r}); nisa.tensor_tensor(z, z, z, nl.bitwise_and)"
    with pytest.raises(SimulationError) as caught:
        run(line.format("float32"))
    offered = str(caught.value).rpartition("way out: use ")[2].split(", ")
    assert "int32" in offered
    for dtype in offered:
        run(line.format(dtype))
