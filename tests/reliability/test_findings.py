"""What fuzzing has found, each as a small model."""

import numpy as np
import pytest

import sardonyx as sx
from samples import parse


def test_models_of_the_largest_opset_number_are_joined():
    first, second = (
        sx.load(
            parse(
                f"g (float[1] {a}) => (float[1] {b}) {{ {b} = acme.Op({a}) }}",
                f'"acme" : {np.iinfo(np.int64).max}',
            )
        )
        for a, b in ("xy", "yz")
    )
    assert [node.op_type for node in sx.compose(first, second).graph.nodes] == ["Op", "Op"]


@pytest.mark.parametrize(("ty", "dtype", "op"), [("float", "f", "MatMul"), ("uint8", "B", "MatMulInteger")])
def test_an_empty_weight_may_have_any_number_of_columns(ty, dtype, op):
    model = parse(f"g ({ty}[n, m] x) => (y) {{ y = {op}(x, w) }}", w=np.empty((0, 1 << 40), dtype))
    assert sx.load(model)(np.empty((0, 0), dtype)).shape == (0, 1 << 40)


def test_an_empty_filter_of_too_many_taps_is_refused():
    graph = "g (uint8[n, c, h, w] x) => (y) { y = ConvInteger(x, filter) }"
    model = sx.load(parse(graph, filter=np.empty((1, 0, 1 << 30, 1 << 10), np.uint8)))
    with pytest.raises(sx.OutOfMemoryError, match="ConvInteger"):
        model(np.empty((1, 0, 1 << 30, 1 << 10), np.uint8))


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ('Resize <axes = [3, 2]> (x, "", "", sizes)', "28 sizes for 2 axes"),
        ("Add(x, unranked)", "too few axes"),
        (f"AveragePool <kernel_shape = [{1 << 40}], dilations = [{1 << 40}]> (unranked)", "AveragePool"),
    ],
)
def test_a_node_that_cannot_work_has_no_gradient(node, cause):
    inputs = "float[1, 1, 4, 4] x, int64[28] sizes, int64[n] shape"
    graph = f"g ({inputs}) => (float[1, 1, 3] y) {{ unranked = Reshape(x, shape)  y = {node} }}"
    with pytest.raises(sx.Error, match=cause):
        sx.load(parse(graph)).grad("y", ["x"])


def test_a_scalar_has_no_axis_to_dequantise_along():
    model = sx.load(parse("g (uint8 x, float[5] scale) => (float y) { y = DequantizeLinear(x, scale) }"))
    with pytest.raises(sx.Error, match="out of range for rank 0"):
        model.convert(11)


def test_a_list_of_sizes_may_claim_any_length():
    inputs = f"float[n, 2] x, int64[{1 << 62}] sizes, int64[k] shape"

    def ending_in(node):
        return sx.load(parse(f"g ({inputs}) => (float[a, b] y) {{ z = Reshape(x, shape)  y = {node} }}"))

    with pytest.raises(sx.Error, match="axes"):
        ending_in("Reshape <allowzero = 1> (z, sizes)").convert(11)
    with pytest.raises(sx.Error, match="axes"):
        ending_in("Slice(z, sizes, sizes)").grad("y", ["x"])
