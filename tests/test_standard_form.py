"""What a rewrite writes means the same in every engine, where its input relied on ONNX Runtime's reading."""

import numpy as np
import pytest

import sardonyx as sx
from judges import assert_gives
from operators.harness import open_onnxruntime
from samples import normal, parse

REWRITES = {
    "simplify": sx.Model.simplify,
    "infer_shapes": sx.Model.infer_shapes,
    "convert down": lambda model: model.convert(13),
    "convert up": lambda model: model.convert(23),
    "with_axis": lambda model: model.with_axis("x", 1, "channels"),
    "extract": lambda model: model.extract(outputs=["y"]),
}
POOL = "y = {}Pool <ceil_mode = 1, kernel_shape = {}, strides = {}, pads = {}> (x)"
BODIES = {
    "an empty last window": POOL.format("Max", [2, 2], [2, 2], [1, 1, 1, 1]),
    "an empty window on one axis": POOL.format("Average", [2, 2], [2, 2], [1, 0, 1, 0]),
    "a window that starts past the data": POOL.format("Max", [1, 2], [3, 2], [0, 0, 0, 0]),
    "empty axes": "y = Squeeze(x, none)",
    "a Slice back to the largest integer": "y = Slice(x, back, end, back, back)",
    "a Loop that breaks": """y = Loop(five, , x) <body = b (int64 i, bool c, float[1, ?, 5, 5] v)
        => (bool on, float[1, ?, 5, 5] u) { on = Less(i, one)  u = Add(v, v) }>""",
    "a domain that is not imported": "y = ai.onnx.ml.Binarizer(x)",
}
WEIGHTS = {"none": np.int64([]), "back": np.array([-1]), "end": np.array([2**63 - 1])}


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("name", BODIES)
def test_a_rewrite_needs_no_special_reading(name, rewrite):
    graph = f"g (float[1, 2, 5, 5] x) => (y) {{ {BODIES[name]} }}"
    original = parse(graph, '"" : 17', five=np.array(5), one=np.array(1), **WEIGHTS)
    feed = {"x": normal(1, 2, 5, 5)}
    [expected] = open_onnxruntime(original).run(None, feed)
    tensor = original.graph.output[0].type.tensor_type
    tensor.elem_type = 1
    for _ in expected.shape:
        tensor.shape.dim.add()
    model = REWRITES[rewrite](sx.load(original))
    assert_gives(model, feed, {"y": expected})
    assert not [problem for problem in model.problems() if "ONNX Runtime" in str(problem)]
