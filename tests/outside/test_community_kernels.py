"""Every kernel under ``contrib/`` in NxD Inference, unchanged, against NumPy in float64."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, profile, simulate
from tests.running import bfloat16

pytestmark = pytest.mark.embedded
QWEN = "Qwen3.5-2B/src/nki_kernels/"
WIDTH = 128
MASKS = np.tri(WIDTH, k=-1), np.eye(WIDTH), np.tri(WIDTH)


def normal(seed, *shape, scale=1.0):
    """Random values that bfloat16 holds exactly."""
    return (np.random.default_rng(seed).normal(size=shape) * scale).astype(bfloat16).astype(float)


def run(kernel, *args, dtype=np.float32, **kwargs):
    def narrowed(value):
        return value.astype(dtype) if isinstance(value, np.ndarray) and value.dtype == float else value

    results, report = profile(kernel, "trn2")(*map(narrowed, args), **{k: narrowed(v) for k, v in kwargs.items()})
    assert report.to_dict()["modelled_ns"] > 0
    return results


def assert_close(results, wanted, tolerance=1e-4):
    for got, each in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got.astype(float).reshape(each.shape), each, atol=tolerance * np.abs(each).max())


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def wide(column):
    return np.repeat(column, WIDTH, axis=1)


class DeltaRule:
    """Random tokens for a gated delta rule, and its results, computed a token at a time."""

    def __init__(self, tokens, state_scale=0.1):
        self.raw_q, self.raw_k, self.v = normal(0, 3, tokens, WIDTH)
        self.q = self.raw_q / np.linalg.norm(self.raw_q, axis=1, keepdims=True) / WIDTH**0.5
        self.k = self.raw_k / np.linalg.norm(self.raw_k, axis=1, keepdims=True)
        self.log_decay, self.gate = -np.abs(normal(1, tokens, 1, scale=0.01)), np.abs(normal(2, tokens, 1, scale=0.3))
        self.state = state = normal(3, WIDTH, WIDTH, scale=state_scale)
        outputs = []
        for q, k, v, log_decay, gate in zip(self.q, self.k, self.v, self.log_decay, self.gate, strict=True):
            state = state * np.exp(log_decay)
            state = state + np.outer(k, gate * (v - k @ state))
            outputs.append(q @ state)
        self.results = np.array(outputs), state
        self.raw = self.raw_q, self.raw_k, self.v, self.log_decay, self.gate
        self.scaled = self.q, self.k, self.v, self.log_decay, self.gate
        self.widened = self.q, self.k, self.v, wide(self.log_decay), wide(self.gate)


def test_delta_rule_a_token_at_a_time(community):
    kernels, one, several = community(QWEN + "nki_deltanet.py"), DeltaRule(1), DeltaRule(4, state_scale=0)
    assert_close(run(kernels.deltanet_recurrent_step, *one.widened, one.state), one.results)
    assert_close(run(kernels._deltanet_recurrent_step_batched_kernel, *one.scaled, one.state), one.results)
    assert_close([run(kernels.deltanet_recurrent_fwd, *several.widened)], several.results[:1])
    assert_close(run(kernels.deltanet_recurrent_fwd_state, *several.widened), several.results)


def test_delta_rule_a_chunk_at_a_time(community):
    rule = DeltaRule(WIDTH)
    decay = wide(np.cumsum(rule.log_decay, axis=0))
    inputs = rule.q, rule.k, rule.v, wide(rule.gate), decay, np.full_like(decay, decay[-1, 0]), rule.state
    assert_close(run(community(QWEN + "nki_deltanet_chunked.py").deltanet_chunk_step, *inputs, *MASKS), rule.results)
    legacy = community(QWEN + "nki_deltanet_fused_legacy.py").deltanet_fused_chunked_fwd
    assert_close(run(legacy, *rule.scaled, rule.state, *MASKS), rule.results)


def test_delta_rule_fused(community):
    kernels, rule = community(QWEN + "nki_deltanet_fused.py"), DeltaRule(2 * WIDTH)
    assert_close(run(kernels.deltanet_fused_chunked_fwd, *rule.raw, rule.state, *MASKS), rule.results)
    two_heads = [np.stack([each, each]) for each in (*rule.raw, rule.state)]
    results = run(kernels.deltanet_fused_chunked_fwd_multihead[2], *two_heads, *MASKS)
    assert_close(results, [np.stack([each, each]) for each in rule.results])


def test_delta_rule_as_affine_maps(community):
    kernels, rule, one = community(QWEN + "nki_deltanet_fused.py"), DeltaRule(4 * WIDTH), DeltaRule(WIDTH)
    base, factor, matrix, bias = run(kernels.deltanet_autocp_affine_chunk, *one.raw, *MASKS)
    assert_close([base + factor @ one.state, matrix @ one.state + bias], one.results)
    base, factor, matrix, bias = run(kernels.deltanet_autocp_affine_sequence[2], *rule.raw, *MASKS)
    assert_close(run(kernels.deltanet_autocp_prefix_apply_output, base, factor, matrix, bias, rule.state), rule.results)
    states, last = run(kernels.deltanet_autocp_state_prefix, matrix, bias, rule.state)
    assert_close([run(kernels.deltanet_autocp_apply_output, base, factor, states), last], rule.results)
    matrix, bias = run(kernels.deltanet_autocp_state_summary_sequence, *rule.raw[1:], *MASKS[:2])
    assert_close([matrix @ rule.state + bias], rule.results[1:])


def test_norm_and_partial_rope(community):
    projections, gammas, angles = normal(0, 2, 1, 130, 256), normal(1, 2, 256), np.tile(normal(2, 1, 130, 32), 2)
    cos, sin = np.cos(angles), np.sin(angles)
    wanted = projections / np.sqrt((projections**2).mean(-1, keepdims=True) + 1e-6) * gammas[:, None, None]
    wanted[..., :64] = wanted[..., :64] * cos + np.concatenate([-wanted[..., 32:64], wanted[..., :32]], -1) * sin
    kernel = community(QWEN + "qwen_qk_norm_rope.py").qwen_qk_norm_partial_rope_kernel
    assert_close(run(kernel, *projections, *gammas, cos, sin, 1e-6), wanted)


def test_latent_attention(community):
    q, cache, absorb, seen = normal(0, 2, 576), normal(1, 1, 512, 576), normal(2, 2, 256, 512), normal(3, 2, 512) > 0
    mixed = softmax(np.where(seen, q @ cache[0].T / 16, -np.inf)) @ cache[0, :, 64:]
    kernel = community("GLM-5.2/src/mla_attention_nki_kernel.py").mla_attention_tkg
    result = run(kernel, q[:, :64], q[:, 64:], cache, absorb, seen.astype(np.uint8), dtype=bfloat16)
    assert_close([result], [np.einsum("hc,hvc->hv", mixed, absorb)], 0.02)


@pytest.mark.usefixtures("library")
def test_attention_with_a_bias(community):
    q, (k, v), bias = normal(0, 2, 256, 128, scale=0.1), normal(1, 2, 2, 512, 128), normal(2, 2, 512)
    kernel = community("ltx2-video-audio/src/attention_cte_bias.py").attention_cte_with_bias[2]
    result = run(kernel, q, k.swapaxes(1, 2), v, causal_mask=False, bias=bias, dtype=bfloat16)
    assert_close([result], [softmax(q @ k.swapaxes(1, 2) + bias[:, None]) @ v], 0.02)


def test_cross_attention_is_refused_for_an_output_that_is_not_in_shared_hbm(community):
    """AWS's migration guide says that such a kernel no longer compiles."""
    kernel = community("ltx2-video-audio/src/nki_cross_attention_kernel.py").cross_attn_kernel
    inputs = [np.ones(shape, bfloat16) for shape in ((1, 128, 128), (1, 1024, 128), (1, 1024, 128), (1, 1024))]
    with pytest.raises(SimulationError, match="returns a tensor in private_hbm"):
        simulate(kernel)(*inputs)
