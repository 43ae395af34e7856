import numpy as np
import pytest
from onnx import TensorProto, helper

from sardonyx.errors import UnsupportedError

from .harness import Node, element_types, maybe, microsoft, sample, versions


def as_heads_side_by_side(x):
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


@versions("Attention")
@pytest.mark.parametrize("cache", ["none", "past", "lengths"])
def test_attention(op_type, opset, cache, rng):
    for _ in range(6):
        queries, keys, shared = (int(n) for n in rng.integers(1, 4, 3))
        heads, earlier = shared * int(rng.integers(1, 3)), 2 * (cache == "past")
        parts = [
            sample(rng, (2, *shape)) for shape in [(heads, queries, 4), (shared, keys, 4), (shared, keys, 3)]
        ]
        mask = sample(
            rng, (2, 1, queries, keys + earlier)[rng.integers(3) :], rng.choice(["bool", "float32"])
        )
        past = [sample(rng, (2, shared, earlier, size)) if earlier else None for size in (4, 3)]
        lengths = [rng.integers(0, keys + 1, 2)] if cache == "lengths" and opset >= 24 else []
        attributes = {"is_causal": maybe(rng, 1), "scale": maybe(rng, 0.3), "softcap": maybe(rng, 1.5)}
        if opset >= 25:
            attributes |= {"left_window_size": maybe(rng, 1), "right_window_size": maybe(rng, 1)}
        if rng.integers(2):
            parts = [as_heads_side_by_side(x) for x in parts]
            attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
        attributes |= {"qk_matmul_output_mode": int(rng.integers(1, 4)), "outputs": int(rng.choice([1, 4]))}
        Node(op_type, opset, *parts, maybe(rng, mask), *past, *lengths, **attributes).matches_reference()


def test_attention_keeps_a_nan_but_not_that_of_a_query_that_sees_nothing(rng):
    q, k, v = (sample(rng, (1, 1, 3, 4)) for _ in "qkv")
    q[0, 0, 1, 0] = np.nan
    [y] = Node("Attention", 23, q, k, v, np.array([[False] * 3, [True] * 3, [True] * 3])).run()
    assert (y[0, 0, 0] == 0).all()
    assert np.isnan(y[0, 0, 1]).all()
    assert np.isfinite(y[0, 0, 2]).all()


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("rotated", [0, 4])
@pytest.mark.parametrize("shape", [(2, 3, 5, 8), (2, 5, 24)])
def test_rotary_embedding(interleaved, rotated, shape, rng):
    x, positions = sample(rng, shape), rng.integers(0, 9, (2, 5))
    cos, sin = sample(rng, (2, 9, (rotated or 8) // 2))
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "num_heads": 3}
    Node("RotaryEmbedding", 23, x, cos, sin, positions, **attributes).matches_onnxruntime()
    Node("RotaryEmbedding", 23, x, cos[positions], sin[positions], **attributes).matches_onnxruntime()
    attributes["num_heads"] = 3 if rotated else None
    for given in (positions, np.array([2])):
        microsoft("RotaryEmbedding", x, given, cos, sin, **attributes).matches_onnxruntime()


def padding_masks(rng, queries, keys):
    lengths = rng.integers(2, keys + 1, 2).astype(np.int32)
    by_key = (np.arange(keys) < lengths[:, None]).astype(np.int32)
    return [None, lengths, by_key, np.repeat(by_key[:, None], queries, 1)]


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("earlier", [0, 2])
def test_attention_with_merged_weights(unidirectional, earlier, rng):
    x, weights, bias = sample(rng, (2, 4, 6)), sample(rng, (6, 24)) / 2, sample(rng, (24,))
    past = sample(rng, (2, 2, 2, earlier, 4)) if earlier else None
    attributes = {"num_heads": 2, "unidirectional": unidirectional, "outputs": 2}
    for mask in padding_masks(rng, 4, 4 + earlier):
        scores = None if earlier else maybe(rng, sample(rng, (1, 2, 4, 4)))
        microsoft(
            "Attention", x, weights, bias, mask, past, scores, scale=maybe(rng, 0.2), **attributes
        ).matches_onnxruntime()
    for dtype in (np.uint8, np.int8):
        for count in ((), (24,)):
            codes, scales = sample(rng, (6, 24), dtype), rng.uniform(0.02, 0.1, count).astype(np.float32)
            inputs = [sample(rng, (2, 4, 6), np.uint8), codes, bias, np.float32(0.1), scales]
            rest = [padding_masks(rng, 4, 4 + earlier)[1], np.uint8(4), sample(rng, count, dtype), past]
            microsoft("QAttention", *inputs, *rest, **attributes).matches_onnxruntime()


def test_attention_with_left_padding_and_unequal_widths(rng):
    inputs = [sample(rng, (2, 4, 6)), sample(rng, (6, 22)) / 2, sample(rng, (22,)), np.int32([4, 3, 1, 0])]
    microsoft("Attention", *inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 6]).matches_onnxruntime()
    microsoft("Attention", *inputs, num_heads=2, do_rotary=1).fails("do_rotary", UnsupportedError)


@pytest.mark.parametrize("earlier", [0, 3])
def test_multi_head_attention(earlier, rng):
    q, k, v = sample(rng, (3, 2, 4, 8))
    past = sample(rng, (2, 2, 2, earlier, 4)) if earlier else [None, None]
    for mask in padding_masks(rng, 4, 4 + earlier):
        biases = maybe(rng, sample(rng, (24,))), maybe(rng, sample(rng, (2, 1, 4, 4 + earlier)))
        attributes = {"num_heads": 2, "unidirectional": maybe(rng, 1), "outputs": 3 if earlier else 1}
        microsoft(
            "MultiHeadAttention", q, k, v, biases[0], mask, biases[1], *past, **attributes
        ).matches_onnxruntime()


def test_multi_head_attention_takes_heads_that_are_split_or_packed(rng):
    split = sample(rng, (3, 2, 2, 4, 5))
    q, k, v = (as_heads_side_by_side(x) for x in split)
    expected, packed = (
        microsoft("MultiHeadAttention", q, k, v, num_heads=2).onnxruntime(),
        split.transpose(1, 3, 2, 0, 4),
    )
    for inputs in ([q, *split[1:]], [q, packed[:, :, :, 1:]], [packed]):
        microsoft("MultiHeadAttention", *inputs, num_heads=2).gives(*expected)


@pytest.mark.parametrize(
    ("batch", "count", "held", "lengths"),
    [(2, 4, 0, [4, 4]), (2, 1, 5, [6, 3]), (1, 3, 2, [5]), (2, 1, 9, [4, 2])],
    ids=["prompt", "step", "chunk", "roomy"],
)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2},
        {"softcap": 1.0, "smooth_softmax": 1},
    ],
    ids=str,
)
def test_group_query_attention(batch, count, held, lengths, attributes, rng):
    parts = [sample(rng, (batch, count, heads * 32)) for heads in (4, 2, 2)]
    past = sample(rng, (2, batch, 2, held, 32))
    angles = sample(rng, (2, 9, 8)) if "do_rotary" in attributes else [None, None]
    sinks = None if "smooth_softmax" in attributes else maybe(rng, sample(rng, (4,)))
    rest = [*past, np.int32(lengths) - 1, np.int32(max(lengths)), *angles, None, None, sinks]
    for inputs in (parts, [np.concatenate(parts, -1), None, None]):
        node = microsoft(
            "GroupQueryAttention", *inputs, *rest, num_heads=4, kv_num_heads=2, outputs=3, **attributes
        )
        node.matches_onnxruntime()


@versions("LinearAttention")
@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention(op_type, opset, rule, rng):
    for time in (0, 1, 5):
        widens = opset >= 29 and rng.integers(2)
        queries, values = (2, 4) if widens else (4, 2)
        parts = [sample(rng, (2, time, width)) / 2 for width in (queries * 3, 6, values * 5)]
        decay = -abs(sample(rng, (2, time, values * rng.choice([1, 3])))) if "gated" in rule else None
        beta = abs(sample(rng, (2, time, rng.choice([1, values])))) if "delta" in rule else None
        attributes = {"q_num_heads": queries, "kv_num_heads": 2, "v_num_heads": values if widens else None}
        attributes |= {"update_rule": rule, "scale": maybe(rng, 0.4), "outputs": 3 if opset >= 29 else 2}
        state = maybe(rng, sample(rng, (2, values, 3, 5)))
        Node(op_type, opset, *parts, state, decay, beta, **attributes).matches_reference()


@versions("CausalConvWithState")
def test_causal_conv_with_state(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for length, taps in [(0, 3), (1, 4), (7, 1), (7, 3)]:
            dilation = 2 if opset >= 29 else None
            shapes = [(2, 5, length), (5, 1, taps), (5,), (2, 5, (taps - 1) * (dilation or 1))]
            x, weights, *rest = (sample(rng, shape, dtype) for shape in shapes)
            inputs = [x, weights, *(maybe(rng, value) for value in rest)]
            attributes = {"activation": maybe(rng, "silu"), "dilation": dilation, "outputs": 2}
            floats = [None if value is None else value.astype(np.float32) for value in inputs]
            expected = Node(op_type, opset, *floats, **attributes).reference()
            Node(op_type, opset, *inputs, **attributes).gives(*(y.astype(dtype) for y in expected))


def test_flex_attention_runs_its_subgraphs(rng):
    def modifier(op_type):
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
        return helper.make_graph([helper.make_node(op_type, ["x"], ["y"])], op_type, [x], [y])

    q, k, v = sample(rng, (2, 4, 3, 5)), sample(rng, (2, 2, 6, 5)), sample(rng, (2, 2, 6, 7))
    powers = np.exp(np.tanh(q @ k.repeat(2, 1).swapaxes(2, 3) * np.float32(0.5)))
    expected = np.sqrt(powers / powers.sum(-1, keepdims=True)) @ v.repeat(2, 1)
    Node("FlexAttention", 1, q, k, v, scale=0.5, score_mod=modifier("Tanh"), prob_mod=modifier("Sqrt")).gives(
        expected
    )


@pytest.mark.parametrize(("queries", "keys", "earlier"), [(1, 5, 0), (2, 5, 0), (1, 3, 2)])
def test_causal_multi_head_attention_with_more_keys_than_queries(queries, keys, earlier, rng):
    past = [None] * 3 + list(sample(rng, (2, 2, 2, earlier, 4))) if earlier else []
    inputs = [sample(rng, (2, queries, 8)), *sample(rng, (2, 2, keys, 8)), *past]
    microsoft("MultiHeadAttention", *inputs, outputs=3, num_heads=2, unidirectional=1).matches_onnxruntime()


@pytest.mark.parametrize(("batch", "held"), [(1, 0), (2, 0), (1, 2)])
def test_a_first_prompt_counts_on_from_its_first_position(batch, held, rng):
    past = sample(rng, (2, batch, 1, held, 16)) if held else [None, None]
    lengths = [np.full(batch, held + 2, np.int32), np.int32(held + 3)]
    inputs = [*sample(rng, (3, batch, 3, 16)), *past, *lengths, *sample(rng, (2, 16, 8))]
    settings = {"outputs": 3, "num_heads": 1, "kv_num_heads": 1, "do_rotary": 1}
    microsoft(
        "GroupQueryAttention", *inputs, rng.integers(0, 10, (batch, 3)), **settings
    ).matches_onnxruntime()
