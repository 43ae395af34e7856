import numpy as np
import pytest

from .harness import TOLERANCES, Node, element_types, maybe, microsoft, sample, versions


def any_inputs(rng, directions, time=5, batch=3, features=4, size=6, gates=4):
    """X, W, R, B, the lengths, both first states and the peepholes."""
    state = (directions, batch, size)
    x = sample(rng, (time, batch, features))
    shapes = [(directions, gates * size, last) for last in (features, size)] + [
        (directions, 2 * gates * size)
    ]
    weights = [sample(rng, shape) / np.float32(size**0.5) for shape in shapes]
    lengths = rng.integers(1, time + 1, batch).astype(np.int32)
    return [
        x,
        *weights,
        lengths,
        sample(rng, state),
        sample(rng, state),
        sample(rng, (directions, 3 * size)) / 2,
    ]


@versions("LSTM", "GRU", "RNN")
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers(op_type, opset, direction, rng):
    gates, states = {"LSTM": (4, 2), "GRU": (3, 1), "RNN": (1, 1)}[op_type]
    for dtype in element_types(op_type, opset) + [np.float32] * 3:
        size, outputs = int(rng.choice([1, 6, 19])), rng.integers(1 + (opset == 1), 2 + states)
        inputs = any_inputs(rng, 1 + (direction == "bidirectional"), size=size, gates=gates)[: 4 + 2 * states]
        inputs = [x if index < 3 or rng.integers(2) else None for index, x in enumerate(inputs)]
        typed = [x if x is None or x.dtype == np.int32 else x.astype(dtype) for x in inputs]
        floats = [x if x is None or x.dtype == np.int32 else x.astype(np.float32) for x in typed]
        attributes = {"hidden_size": size, "direction": direction, "outputs": outputs}
        attributes["linear_before_reset"] = maybe(rng, 1) if op_type == "GRU" and opset >= 3 else None
        expected = [y.astype(dtype) for y in Node(op_type, 22, *floats, **attributes).onnxruntime()]
        tolerance = max(TOLERANCES[np.dtype(dtype).name], TOLERANCES["float32"])
        Node(op_type, opset, *typed, **attributes).gives(*expected, tolerance=tolerance)


@pytest.mark.parametrize(
    "attributes",
    [
        {"clip": 0.4},
        {"input_forget": 1},
        {"activations": ["Sigmoid", "Relu", "Softsign"]},
        {
            "activations": ["HardSigmoid", "LeakyRelu", "Tanh"],
            "activation_alpha": [0.3, 0.1],
            "activation_beta": [0.4],
        },
        {
            "activations": ["Sigmoid", "ScaledTanh", "Affine"],
            "activation_alpha": [2.0, 0.5],
            "activation_beta": [0.4, 0.1],
        },
        {"activations": ["Sigmoid", "Elu", "Softplus"], "activation_alpha": [0.7]},
    ],
    ids=str,
)
def test_lstm_attributes(attributes, rng):
    Node("LSTM", 22, *any_inputs(rng, 1), hidden_size=6, outputs=3, **attributes).matches_onnxruntime()


def test_lstm_with_the_batch_first(rng):
    inputs, attributes = any_inputs(rng, 2), {"hidden_size": 6, "direction": "bidirectional", "outputs": 3}
    y, hidden, cell = Node("LSTM", 14, *inputs, **attributes).onnxruntime()
    inputs = [x.swapaxes(0, 1) if index in (0, 5, 6) else x for index, x in enumerate(inputs)]
    expected = y.transpose(2, 0, 1, 3), hidden.swapaxes(0, 1), cell.swapaxes(0, 1)
    Node("LSTM", 14, *inputs, layout=1, **attributes).gives(*expected)


def test_lstm_of_empty_and_of_large_sequences(rng):
    inputs = any_inputs(rng, 2, time=20, batch=7, features=40, size=70)
    inputs[4][2] = 0
    Node("LSTM", 22, *inputs, hidden_size=70, direction="bidirectional", outputs=3).matches_onnxruntime()
    x, *weights = any_inputs(rng, 1)[:4]
    Node("LSTM", 22, x[:, :0], *weights, outputs=2).gives(sample(rng, (5, 1, 0, 6)), sample(rng, (1, 0, 6)))
    Node("LSTM", 22, x[:0], *weights, outputs=2).gives(
        sample(rng, (0, 1, 3, 6)), np.zeros((1, 3, 6), np.float32)
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("by_column", [False, True])
def test_dynamic_quantize_lstm(dtype, by_column, rng):
    x, _, _, bias, _, hidden, cell, _ = any_inputs(rng, 2, batch=1)
    shape = (2, 24) if by_column else (2,)
    weights = [sample(rng, (2, rows, 24), dtype) for rows in (4, 6)]
    zero_points = np.full(shape, 4 if dtype == np.uint8 else 0, dtype)
    terms = [term for _ in "WR" for term in (rng.uniform(0.03, 0.1, shape).astype(np.float32), zero_points)]
    inputs = [x, *weights, bias, None, hidden, cell, None, *terms]
    microsoft(
        "DynamicQuantizeLSTM", *inputs, hidden_size=6, direction="bidirectional", outputs=3
    ).matches_onnxruntime()
