"""A bias add and a softmax across lanes, by the primitives and by hand; then the prefix sums of a vector, by an op."""

import numpy as np

from nkilib_ext import all_reduce, nisa, nki, nl, ops, profile, stream_shuffle_broadcast
from nkilib_ext.catalog.baselines import four_shuffles, plain_butterfly


@nki.jit
def biased_softmax(x_hbm: nl.NkiTensor, bias_hbm: nl.NkiTensor, by_hand: bool) -> nl.NkiTensor:
    spread = four_shuffles if by_hand else stream_shuffle_broadcast
    combine = plain_butterfly if by_hand else all_reduce
    x = nl.load(x_hbm)
    row = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    spread(src=nl.load(bias_hbm), dst=row)
    nisa.tensor_tensor(dst=x, data1=x, data2=row, op=nl.add)
    combine(row, x, nl.maximum)
    nisa.tensor_tensor(dst=x, data1=x, data2=row, op=nl.subtract)
    nisa.activation(dst=x, op=nl.exp, data=x)
    combine(row, x, nl.add)
    nisa.activation(dst=row, op=nl.reciprocal, data=row)
    nisa.tensor_tensor(dst=x, data1=x, data2=row, op=nl.multiply)
    y = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nl.store(y, x)
    return y


def _show_primitives() -> None:
    rng = np.random.default_rng(0)
    x, bias = rng.standard_normal((128, 2048), np.float32), rng.standard_normal((1, 2048), np.float32)
    powers = np.exp(x.astype(np.float64) + bias)
    wanted = powers / powers.sum(axis=0)
    print("Broadcast a bias, add it, and take a softmax across lanes: 128 x 2048 float32\n")
    print(f"{'':24}{'error vs NumPy':>16}{'modelled':>12}{'cautious':>12}")
    for label, by_hand in (("nkilib_ext", False), ("hand-written baseline", True)):
        y, report = profile(biased_softmax, "trn2")(x, bias, by_hand)
        np.testing.assert_allclose(y, wanted, rtol=1e-5)
        times = "".join(f"{report.to_dict()[key] / 1000:9.1f} us" for key in ("modelled_ns", "cautious_ns"))
        print(f"{label:24}{np.abs(y - wanted).max():16.1e}{times}")


def _show_an_op() -> None:
    x = np.random.default_rng(0).integers(-9, 10, 250_000).astype(np.float32)  # whole numbers, whose sums are exact
    sums, report = profile(ops.cumsum, "trn2")(x)
    np.testing.assert_array_equal(sums, np.cumsum(x))
    facts = report.to_dict()
    us, least = facts["modelled_ns"] / 1000, facts["floor"]["hbm_ns"] / 1000
    print(f"ops.cumsum of {x.size:,} float32 equals NumPy's. Modelled: {us:.1f} us; its bytes alone need {least:.1f}.")


def main() -> None:
    print("Everything is simulated for trn2. No device is used.\n")
    _show_primitives()
    print()
    _show_an_op()


if __name__ == "__main__":
    main()
