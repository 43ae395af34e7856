import math

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from .harness import Node, assert_same, element_types, ints, open_session, sample, type_code, versions


@versions("Identity", "Shape", "Size", "Flatten", "Reshape", "Squeeze", "Unsqueeze")
def test_every_type(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, (2, 1, 3), dtype)
        name, listed, since, expected = {
            "Identity": (None, None, 0, x),
            "Shape": (None, None, 0, ints(2, 1, 3)),
            "Size": (None, None, 0, np.int64(6)),
            "Flatten": (None, None, 0, x.reshape(2, 3)),
            "Reshape": ("shape", [-1, 0, 2], 5, x.reshape(3, 1, 2)),
            "Squeeze": ("axes", [1], 13, x[:, 0]),
            "Unsqueeze": ("axes", [4, 0], 13, x[None, ..., None]),
        }[op_type]
        if opset < since:
            Node(op_type, opset, x, **{name: listed}).gives(expected)
        else:
            Node(op_type, opset, x, *([ints(*listed)] if listed else [])).gives(expected)


@pytest.mark.parametrize("shape", [(), (3, 0, 2), (2, 3, 4)])
def test_shape_and_flatten_take_any_axes(shape, rng):
    x = sample(rng, shape)
    for start, end in [(None, None), (1, None), (-2, -1), (2, 1), (-9, 9), (None, 0)]:
        Node("Shape", 15, x, start=start, end=end).gives(ints(*shape[start:end]))
    for axis in range(-len(shape), len(shape) + 1):
        Node("Flatten", 13, x, axis=axis).gives(x.reshape(math.prod(shape[:axis]), math.prod(shape[axis:])))


@pytest.mark.parametrize(
    ("shape", "asked", "allow_zero", "expected"),
    [
        ((), [1, -1], 0, (1, 1)),
        ((1, 1), [], 0, ()),
        ((2, 3, 4), [0, -1], 0, (2, 12)),
        ((2, 3, 4), [4, 0, -1], 0, (4, 3, 2)),
        ((0, 4), [-1, 2], 0, (0, 2)),
        ((0, 4), [0, 7], 0, (0, 7)),
        ((0, 4), [4, 0], 1, (4, 0)),
    ],
)
def test_reshape(shape, asked, allow_zero, expected, rng):
    x = sample(rng, shape)
    Node("Reshape", 14, x, ints(*asked), allowzero=allow_zero).gives(x.reshape(expected))


def test_squeeze_and_unsqueeze(rng):
    x = sample(rng, (1, 3, 1, 0))
    Node("Squeeze", 13, x).gives(x.squeeze())
    Node("Squeeze", 11, x, axes=[-2]).gives(x.squeeze(2))
    Node("Squeeze", 13, x, ints(2, 0)).gives(x.squeeze())
    Node("Unsqueeze", 13, x, ints(-1, 1)).gives(np.expand_dims(x, (-1, 1)))
    Node("Unsqueeze", 13, np.float32(2), np.int64(0)).gives(np.float32([2]))


def test_identity_passes_sequences_and_optionals():
    tensor = helper.make_tensor_type_proto(onnx.TensorProto.INT64, None)
    sequence, optional = helper.make_sequence_type_proto(tensor), helper.make_optional_type_proto(tensor)
    for declared, value in [
        (sequence, [ints(1), ints(2)]),
        (sequence, []),
        (optional, ints(3)),
        (optional, None),
    ]:
        x, y = (helper.make_value_info(name, declared) for name in "xy")
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "test", [x], [y])
        (got,) = open_session(helper.make_model(graph)).run(None, {"x": value})
        assert repr(got) == repr(value)


@versions("Constant")
def test_constant(op_type, opset, rng):
    for dtype in element_types(op_type, opset, side="outputs"):
        value = sample(rng, (3, 3), dtype)
        Node(op_type, opset, value=value).gives(value)
    if opset >= 11:
        values = numpy_helper.from_array(np.float32([5, 6]))
        for indices in ints(1, 5), ints([0, 1], [1, 2]):
            sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
            Node(op_type, opset, sparse_value=sparse).gives(np.float32([[0, 5, 0], [0, 0, 6]]))
    if opset >= 12:
        for name, value, dtype in [("float", 1.5, np.float32), ("int", 2, np.int64), ("string", "é", object)]:
            Node(op_type, opset, **{f"value_{name}": value}).gives(np.array(value, dtype))
            Node(op_type, opset, **{f"value_{name}s": [value]}).gives(np.array([value], dtype))


@versions("ConstantOfShape")
def test_constant_of_shape(op_type, opset, rng):
    for shape in [(), (0, 2), (300, 301)]:
        Node(op_type, opset, ints(*shape)).gives(np.zeros(shape, np.float32))
    for dtype in element_types(op_type, opset, side="outputs"):
        value = sample(rng, (1,), dtype)
        Node(op_type, opset, ints(2, 3), value=value).gives(np.broadcast_to(value, (2, 3)))


@versions("Range")
def test_range(op_type, opset):
    for dtype in element_types(op_type, opset):
        for bounds in [(0, 5, 1), (3, 10, 3), (10, -3, -4), (5, 5, 1), (5, 0, 2)]:
            Node(op_type, opset, *np.array(bounds, dtype)).gives(np.arange(*bounds).astype(dtype))
    Node(op_type, opset, *np.float32([0, 1, 0.1])).matches_onnxruntime()
    Node(op_type, opset, -(2**63), 2**63 - 1, 2**62).gives([-(2**63), -(2**62), 0, 2**62])


@versions("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def test_random_numbers(op_type, opset):
    is_normal = "Normal" in op_type
    attributes = {"mean": 3.0, "scale": 2.0} if is_normal else {"low": -1.0, "high": 5.0}
    inputs = [np.zeros((200, 50), np.int8)] if op_type.endswith("Like") else []
    attributes["shape"] = None if inputs else [200, 50]
    for dtype in element_types(op_type, opset, side="outputs"):
        state = np.random.RandomState(7)
        expected = state.normal(3, 2, (200, 50)) if is_normal else state.uniform(-1, 5, (200, 50))
        (got,) = Node(op_type, opset, *inputs, dtype=type_code(dtype), seed=7.0, **attributes).run()
        below_the_bound = expected.astype(dtype) != 5
        assert_same(got[below_the_bound], expected.astype(dtype)[below_the_bound])

    model, feed = Node(op_type, opset, *inputs, dtype=onnx.TensorProto.DOUBLE, **attributes).model()
    sessions = [open_session(model), open_session(model)]
    draws = [session.run(None, feed)[0] for session in sessions * 2]
    assert len({draw.tobytes() for draw in draws}) == 4
    np.testing.assert_allclose(
        [np.mean(draws), np.std(draws)], [3, 2] if is_normal else [2, 3**0.5], atol=0.1
    )


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 4)])
def test_random_like_takes_the_shape_and_type_of_its_input(shape):
    x = np.ones(shape, np.float16)
    Node("RandomNormalLike", 22, x, mean=2.0, scale=0.0).gives(np.full(shape, 2, np.float16))


@versions("Dropout")
def test_dropout(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, (4, 5), dtype)
        mask = np.ones(x.shape, bool if opset >= 10 else dtype)
        Node(op_type, opset, x, outputs=2, is_test=1 if opset < 7 else None).gives(x, mask)
    if opset >= 12:
        for is_training in False, True:
            inputs = sample(rng, (4, 5)), np.float32(0.25), is_training
            Node(op_type, opset, *inputs, outputs=2, seed=3).matches_reference()


@versions("Squeeze")
def test_an_empty_list_of_axes_squeezes_all(op_type, opset, rng):
    x = sample(rng, (1, 3, 1))
    node = Node(op_type, opset, x, ints()) if opset >= 13 else Node(op_type, opset, x, axes=[])
    node.gives(x.ravel())
