"""A masked softmax that takes one row at a time, compiled by NKI 0.6: a long chain of instructions on one lane."""

import numpy as np

from nkilib_ext import nki, nl

from ..case import Array, Case, Input, Source
from .steps import Tensor, output


@nki.jit
def row_by_row(logits: Tensor, mask: Tensor) -> Tensor:
    result = output(logits.shape, logits.dtype)
    for index in nl.sequential_range(logits.shape[0]):
        row = slice(index, index + 1)
        masked = nl.add(nl.load(logits[row, :]), nl.load(mask[row, :]))
        powers = nl.exp(nl.subtract(masked, nl.max(masked, axis=1, keepdims=True)))
        factor = nl.reciprocal(nl.sum(powers, axis=1, keepdims=True))
        nl.store(result[row, :], nl.multiply(powers, factor))
    return result


def reference(logits: Array, mask: Array) -> Array:
    powers = np.exp(logits + mask)
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


SOURCE = Source(
    credit="adlerlinfoot's softmax discovery loop",
    repository="adlerlinfoot/trainium-fused-softmax-discovery-loop",
    revision="72aaedf8e74ba03ec2600498f3a8814eee22f869",
    path="trainium-softmax/evidence/seed-hardware/seed-result.json",
    timing="The mean of 100 runs traced on the device; float32",
    includes_launch=True,
)
_MEASURED_US = {(1, 32): 12.33, (17, 128): 85.65, (128, 512): 805.99, (257, 1024): 2192.68}
CASES = [
    Case(
        name=f"Softmax by rows, {rows} x {columns}",
        source=SOURCE,
        target="trn2",
        measured_us=measured_us,
        kernel=row_by_row,
        reference=reference,
        operands=lambda rows, columns: [Input((rows, columns))] * 2,
        sizes={"rows": rows, "columns": columns},
        small={"rows": min(rows, 3)},
    )
    for (rows, columns), measured_us in _MEASURED_US.items()
]
