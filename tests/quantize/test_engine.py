"""The engine's 8-bit chains give what the float arithmetic of their nodes gives."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx as sx
from operators.harness import open_onnxruntime
from samples import normal, parse, saved

from .networks import weights

PAIR = "{to}_codes = QuantizeLinear({x}, {grid}, zero)  {to} = DequantizeLinear({to}_codes, {grid}, zero)"


def rounded(x, to, grid="fine"):
    return PAIR.format(x=x, to=to, grid=grid)


def chain(body, dtype, channels=32):
    """Scales are powers of two, so every sum is exact and engines must agree to the bit."""
    rng = np.random.default_rng(0)
    graph = f"""g (float[n, {channels}, h, w] x) => (y) <float low = {{0}}, float high = {{6}}> {{
        {rounded("x", "image")}
        dense = DequantizeLinear <axis = 0> (dense_codes, scales)
        point = DequantizeLinear <axis = 0> (point_codes, scales)
        deep = DequantizeLinear <axis = 0> (deep_codes, scales)
        {body} }}"""
    shapes = {"dense": (channels, 3, 3), "point": (channels, 1, 1), "deep": (1, 3, 3)}
    return parse(
        graph,
        fine=np.float32(1 / 32),
        coarse=np.float32(1 / 8),
        zero=np.array(np.iinfo(dtype).min + 101, dtype),
        scales=np.float32(2) ** rng.integers(-10, -8, channels).astype("f4"),
        bias=np.round(normal(channels) * 16) / 16,
        gains=np.float32(2) ** rng.integers(-1, 2, (channels, 1, 1)).astype("f4"),
        **{
            f"{name}_codes": rng.integers(-128, 128, (channels, *rest), "i1") for name, rest in shapes.items()
        },
    )


SAME = "<pads = [1, 1, 1, 1]>"
CHAINS = {
    "residual": f"""a = Conv {SAME} (image, dense, bias)  {rounded("a", "b", "coarse")}
        c = Add(b, image)  d = Relu(c)  {rounded("d", "e")}  y = Conv(e, point)""",
    "two layers added": f"""a = Conv(image, point)  {rounded("a", "b")}  c = Conv {SAME} (image, dense)
        {rounded("c", "d", "coarse")}  e = Add(b, d)  {rounded("e", "f")}  y = Conv(f, point)""",
    "depthwise": f"""a = Conv <group = 32, strides = [2, 2], pads = [1, 0, 1, 2]> (image, deep, bias)
        b = Clip(a, low, high)  {rounded("b", "c")}  y = Conv(c, point, bias)""",
    "pool": f"""a = Conv(image, point)  {rounded("a", "b")}  c = MaxPool <kernel_shape = [3, 2]> (b)
        {rounded("c", "d")}  y = Conv(d, point)""",
    "smoothed": f"""a = Conv(image, point)  {rounded("a", "b")}  c = Mul(b, gains)  d = Abs(c)
        e = Mul(d, gains)  {rounded("e", "f")}  y = Conv(f, point)""",
    "join": f"""a = Conv(image, point)  {rounded("a", "b", "coarse")}  c = Conv {SAME} (image, dense)
        d = Concat <axis = 2> (b, c, image)  {rounded("d", "e")}  y = Conv(e, point)""",
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("name", CHAINS)
def test_activations_stay_8_bit_and_exact(command, name, dtype):
    model = chain(CHAINS[name], dtype)
    kernels = [step["kernel"] for step in command("inspect", saved(model), "--plan", "--json").json["plan"]]
    assert {*kernels} <= {
        "QuantizeLinear",
        "Transpose",
        "ConvInteger",
        "ConvDepthwiseInteger",
        "MaxPool",
        "Concat",
    }
    assert kernels.count("QuantizeLinear") == 1
    for shape in (2, 32, 13, 10), (1, 32, 3, 2):
        [expected] = open_onnxruntime(model).run(None, {"x": normal(*shape)})
        np.testing.assert_array_equal(sx.load(model).run({"x": normal(*shape)})["y"], expected)


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("block", [16, 32, 128])
def test_accuracy_level_4_is_as_close_as_8_bits_allow(rows, block):
    rng, x = np.random.default_rng(0), normal(rows, 256)
    codes, scales = rng.integers(0, 256, (40, 256 // block, block // 2), "u1"), weights(40, 256 // block)
    nibbles = np.stack([codes & 15, codes >> 4], -1).reshape(40, -1, block) - 8.0
    expected = x @ (nibbles * scales[..., None]).reshape(40, 256).T
    for level, bound in (0, 1e-6), (4, 1e-2):
        graph = f"""g (float[n, 256] x) => (y) {{ y = com.microsoft.MatMulNBits
            <K = 256, N = 40, block_size = {block}, accuracy_level = {level}> (x, codes, scales) }}"""
        model = sx.load(parse(graph, '"" : 21, "com.microsoft" : 1', codes=codes, scales=scales))
        assert np.linalg.norm(model.run({"x": x})["y"] - expected) < bound * np.linalg.norm(expected)
        assert np.isnan(model.run({"x": np.where(np.arange(256) == 9, np.float32("nan"), x)})["y"]).all()


def test_a_large_external_table_is_read_as_runs_need_it(command):
    table = np.arange(17_000_000, dtype="i4").reshape(-1, 100)
    model = parse("g (int64[n] x) => (int32[n, 100] y) { y = Gather(table, x) }", table=table)
    onnx.save(model, "model.onnx", save_as_external_data=True, location="table")
    session, x = sx.InferenceSession("model.onnx"), np.array([0, 39, 40, 169_999, -1, 40])
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], table[x])
    with pytest.raises(sx.Error, match="out of range"):
        session.run(None, {"x": np.array([170_000])})
    with Path("table").open("r+b") as file:
        file.truncate(400)
    with pytest.raises(sx.Error, match="changed"):
        session.run(None, {"x": np.array([90_000])})
