"""8-bit models are close to their originals in sardonyx and ONNX Runtime, and stay 8-bit in both."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

import sardonyx as sx
from samples import parse, saved

from .networks import (
    errors,
    language_model,
    mobile_network,
    onnxruntime_session,
    operators,
    pictures,
    quantized,
    residual_network,
    rows,
    sentences,
    weights,
)

NETWORKS = [(residual_network, pictures), (mobile_network, pictures), (language_model, sentences)]


def by_onnxruntime(model, samples, folder):
    class Reader(quantization.CalibrationDataReader):
        rest = iter(samples)

        def get_next(self):
            return next(self.rest, None)

    simplified = saved(sx.load(model).simplify().to_proto(), folder / "float.onnx")
    quantization.quantize_static(simplified, folder / "peer.onnx", Reader(), per_channel=True)
    return onnx.load(folder / "peer.onnx")


@pytest.mark.parametrize(("network", "data"), NETWORKS)
def test_the_error_is_under_that_of_onnxruntimes_tool(network, data, tmp_path):
    model, fresh = network(), data(12, seed=1)
    result, report = quantized(model, data(24))
    [peer] = errors(model, by_onnxruntime(model, data(24), tmp_path), fresh, ["sardonyx"])
    assert max(errors(model, result, fresh)) < 0.8 * peer
    assert (report.calibration_samples, report.measurement.samples) == (20, 4)
    assert report.measurement.error == pytest.approx(errors(model, result, fresh)[0], rel=0.5)
    assert not report.float_layers


@pytest.mark.parametrize(("network", "data"), NETWORKS)
def test_without_data_activations_are_quantised_at_run_time(network, data):
    result, report = quantized(network())
    assert operators(result)["DynamicQuantizeLinear"] > 0
    assert report.measurement.on == "random"
    assert max(errors(network(), result, data(4))) < 0.2


@pytest.mark.parametrize(
    ("network", "data", "ours", "theirs"),
    [
        (residual_network, pictures, 4, {"QLinearConv": 4, "QLinearAdd": 1, "QGemm": 1, "Conv": 0}),
        (mobile_network, pictures, 6, {"QLinearConv": 5, "Conv": 1}),
        (language_model, sentences, 3, {"MatMulIntegerToFloat": 3, "MatMul": 0}),
    ],
)
def test_runtimes_fuse_the_layers(network, data, ours, theirs, tmp_path, command):
    result, _ = quantized(network(), data(6))
    onnxruntime_session(result, tmp_path / "fused.onnx")
    fused = operators(onnx.load(tmp_path / "fused.onnx"))
    assert {name: fused[name] for name in theirs} == theirs
    steps = [step["kernel"] for step in command("inspect", saved(result), "--plan", "--json").json["plan"]]
    integer = [at for at, name in enumerate(steps) if "Integer" in name][:ours]
    assert len(integer) == ours
    if data is pictures:
        assert {*steps[integer[0] : integer[-1]]} <= {
            "ConvInteger",
            "ConvDepthwiseInteger",
            "MaxPool",
            "Concat",
        }


@pytest.mark.parametrize("data", [None, pictures(3)])
@pytest.mark.parametrize("channels", [3, 6])
def test_no_pair_of_products_can_saturate(data, channels):
    graph = "g (float[n, 3, h, w] x) => (float[n, 8, p, q] y) { a = Conv(x, first)  y = Conv(a, w) }"
    model = parse(graph, first=weights(channels, 3, 1, 1), w=1 + weights(8, channels, 3, 3) / 9)
    stored = {each.name: each for each in quantized(model, data)[0].graph.initializer}
    codes = numpy_helper.to_array(stored["w/quantized"]).astype(int).transpose(0, 2, 3, 1).reshape(8, -1)
    pairs = np.pad(codes, [(0, 0), (0, codes.shape[1] % 2)]).reshape(8, -1, 2)
    assert 64 < pairs.sum(-1).max() <= 128


def test_a_freak_sample_does_not_widen_the_range():
    model = parse("g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }", w=weights(64, 64))
    samples = rows(30, 64)
    samples[4]["x"][0, 0] = 1e4
    assert max(errors(model, quantized(model, samples)[0], rows(8, 64, seed=1))) < 0.03


def test_the_bias_takes_the_mean_error():
    graph = "g (float[n, 64] x) => (float[n, 8] y) { a = MatMul(x, w)  y = Add(a, b) }"
    w = weights(8, 64).T.copy()
    w[0] = 5
    model = parse(graph, w=w, b=weights(8))
    samples = [{"x": sample["x"] + np.linspace(0, 20, 64, dtype="f4")} for sample in rows(200, 64)]
    x = np.concatenate([sample["x"] for sample in samples])
    gaps = sx.load(quantized(model, samples)[0]).run({"x": x})["y"] - sx.load(model).run({"x": x})["y"]
    assert (np.abs(gaps.mean(0)) < gaps.std(0) / 3).all()


def test_the_interface_and_the_metadata_are_kept():
    model = residual_network()
    model.opset_import[0].version, model.doc_string = 11, "a classifier"
    onnx.helper.set_model_props(model, {"author": "someone"})
    result, _ = quantized(model, pictures(3))
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    assert (result.metadata_props, result.doc_string) == (model.metadata_props, model.doc_string)
    assert result.opset_import[0].version == 13
    assert "middle" in [node.name for node in result.graph.node]
    assert max(errors(model, result, [{"x": np.tile(pictures(1)[0]["x"], (3, 1, 2, 1))}])) < 0.05


@pytest.mark.parametrize("to", ["int8", "int4", "float16"])
def test_subgraphs_share_their_weights(to):
    graph = """g (float[n, 64] x, bool twice) => (float[n, 64] y) <int64 turns = {3}, bool on = {1}> {
        y = If(twice) <
            then_branch = a () => (float[n, 64] looped) {
                looped = Loop(turns, on, x) <
                    body = c (int64 i, bool go, float[n, 64] h) => (bool more, float[n, 64] next) {
                        more = Identity(go)  product = MatMul(h, w)  next = Tanh(product) }> },
            else_branch = b () => (float[n, 64] once) { first = MatMul(x, w)  once = MatMul(first, v) }> }"""
    model = parse(graph, w=weights(64, 64), v=weights(64, 64, seed=1))
    looping, untaken = (
        [each | {"twice": np.array(twice)} for each in rows(12, 64)] for twice in (True, False)
    )
    result, report = quantized(model, looping, to)
    assert report.layers == 3
    assert [np.prod(each.dims) > 1000 for each in result.graph.initializer].count(True) == 2
    bound = {"int8": 0.04, "int4": 0.2, "float16": 0.002}[to]
    assert max(errors(model, result, looping) + errors(model, result, untaken)) < bound


@pytest.mark.parametrize(
    ("node", "shape", "stored", "output"),
    [
        ("_, y = LSTM <hidden_size = 32> (x, w, w)", [5, 2, 32], (1, 128, 32), [1, 2, 32]),
        ("y = ConvTranspose <group = 2> (x, w)", [1, 32, 6], (32, 16, 4), [1, 32, 9]),
        ("y = MatMul(w, x)", [64, 3], (48, 64), [48, 3]),
        ("y = MatMul(x, w)", [2, 3, 64], (2, 64, 16), [2, 3, 16]),
        ("y = Gemm <alpha = 0.5, transA = 1> (x, w)", [64, 3], (64, 48), [3, 48]),
    ],
)
def test_other_layers_store_their_weights_in_8_bits(node, shape, stored, output):
    model = parse(f"g (float{shape} x) => (float{output} y) {{ {node} }}", w=weights(*stored))
    samples = [{"x": weights(*shape, seed=seed) * 6} for seed in range(3)]
    result, report = quantized(model, samples)
    assert report.bytes < 0.34 * report.original_bytes
    assert max(errors(model, result, samples)) < 0.03


def test_functions_and_external_data_work(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
        g (float[n, 64] x) => (float[n, 64] y) { y = local.Layer(x, w) }
        <domain: "local", opset_import: ["" : 17]> Layer (a, b) => (c) { p = MatMul(a, b)  c = Relu(p) }"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(numpy_helper.from_array(weights(64, 64), "w"))
    sx.load(model).save(tmp_path / "model.onnx", external_data=True)
    result, report = quantized(tmp_path / "model.onnx", rows(6, 64))
    assert report.bytes < 0.3 * report.original_bytes
    assert max(errors(model, result, rows(3, 64, seed=1))) < 0.03


def test_channels_of_zeros_and_huge_biases_survive():
    w, b = weights(8, 3, 1, 1), weights(8)
    w[0], w[1], b[2] = 0, 1e-30, 1e9
    graph = "g (float[n, 3, h, w] x) => (float[n, 8, h, w] y) { y = Conv(x, filters, b) }"
    model, [sample] = parse(graph, filters=w, b=b), pictures(1)
    got = sx.load(quantized(model, pictures(6))[0]).run(sample)["y"]
    np.testing.assert_allclose(got, onnxruntime_session(model).run(None, sample)[0], 1e-6, 0.1)


@pytest.mark.parametrize("attributes", ["ceil_mode = 1, count_include_pad = 1", "dilations = [2, 2]"])
def test_pools_that_onnxruntime_cannot_fuse_stay_float(attributes):
    graph = f"""g (float[n, 3, 16, 16] x) => (float[n, 16, h, w] y) {{ a = Conv(x, first)
        b = AveragePool <kernel_shape = [3, 3], strides = [2, 2], {attributes}> (a)  y = Conv(b, last) }}"""
    model = parse(graph, first=weights(16, 3, 3, 3), last=weights(16, 16, 1, 1))
    assert max(errors(model, quantized(model, pictures(12))[0], pictures(4, seed=1))) < 0.05


def test_the_bias_of_a_nearly_dead_channel_fits_32_bits():
    graph = """g (float[n, 3, 16, 16] x) => (float[n, 16, 14, 14] y) {
        a = Conv(x, first, bias)  b = Relu(a)  y = Conv(b, last) }"""
    first = weights(16, 3, 3, 3)
    first[3] *= 1e-8
    model = parse(graph, first=first, bias=np.ones(16, "f4"), last=weights(16, 16, 1, 1))
    assert max(errors(model, quantized(model, pictures(12))[0], pictures(4, seed=1))) < 0.03
