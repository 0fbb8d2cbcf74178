"""Top-k and top-p sampling: one token for each row of logits."""

import numpy as np

from nkilib_ext import nki, nl, ops, simulate


@nki.jit
def sample(logits: nl.NkiTensor, uniform: nl.NkiTensor, temperature: float, k: int, p: float) -> nl.NkiTensor:
    """logits is ``(batch, vocabulary)`` and uniform ``(batch, 1)``, from 0 up to 1. Returns ``(batch, 1)`` int32.

    Takes the k largest logits, the first on a tie, and their softmax at this temperature. Keeps the shortest prefix
    whose probabilities reach p, and returns the first token whose running sum exceeds ``uniform`` times their total.
    """
    tokens: nl.NkiTensor = ops.sample(logits, uniform, temperature, top_k=k, top_p=p)
    return tokens


def reference(logits: np.ndarray, uniform: np.ndarray, temperature: float, k: int, p: float) -> np.ndarray:
    tokens = np.zeros((len(logits), 1), np.int32)
    for i, row in enumerate(logits.astype(np.float64)):
        allowed = np.flatnonzero(row > -np.inf)
        if len(allowed) == 0:
            continue
        best = allowed[np.argsort(-row[allowed], kind="stable")[:k]]
        values = np.minimum(row[best], 1e300)
        with np.errstate(over="ignore"):
            sums = np.cumsum(np.exp((values - values[0]) / temperature))
        kept = sums[: np.argmax(sums >= p * sums[-1]) + 1]
        tokens[i] = best[np.searchsorted(kept[:-1], float(uniform[i, 0]) * kept[-1], side="right")]
    return tokens


if __name__ == "__main__":
    logits = 3 * np.random.default_rng(0).standard_normal((4, 50257), np.float32)
    arguments = logits, np.array([[0.1], [0.4], [0.7], [0.99]], np.float32), 0.8, 50, 0.9
    np.testing.assert_equal(simulate(sample)(*arguments), reference(*arguments))
    print(f"sample on {logits.shape}, simulated: matches NumPy")
