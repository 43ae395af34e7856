"""int4, float16 and bfloat16."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import sardonyx as sx
from samples import parse

from .networks import (
    errors,
    language_model,
    operators,
    pictures,
    quantized,
    residual_network,
    rows,
    sentences,
    weights,
)


def types_of_products(model):
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {each.name: each.type.tensor_type.elem_type for each in [*inferred.value_info, *inferred.output]}
    products = [node for node in model.graph.node if node.op_type in ("MatMul", "Conv", "Gemm")]
    return [onnx.helper.tensor_dtype_to_np_dtype(types[node.output[0]]).name for node in products]


@pytest.mark.parametrize("width", [64, 72])
def test_int4_gains_by_data_and_beats_plain_rounding(width):
    graph = """g (int64[n, length] x) => (float[n, length, 96] logits) {
        rows = Gather(table, x)  a = MatMul(rows, w1)  b = Relu(a)  logits = MatMul(b, w2) }"""
    table = weights(96, 12) @ weights(12, width) * 30 + weights(96, width)
    model, fresh = (
        parse(graph, table=table, w1=weights(width, 128), w2=weights(128, 96)),
        sentences(8, seed=1),
    )
    peer = MatMulNBitsQuantizer(
        onnx.ModelProto.FromString(model.SerializeToString()),
        block_size=32,
        is_symmetric=True,
        # We keep a table in 8 bits unless its rows are whole blocks.
        op_types_to_quantize=("MatMul",) if width % 32 else ("MatMul", "Gather"),
    )
    peer.process()
    results = [quantized(model, sentences(60), "int4")[0], quantized(model, to="int4")[0], peer.model.model]
    with_data, without, plain = (max(errors(model, result, fresh)) for result in results)
    assert with_data < 0.7 * min(without, plain)
    assert operators(results[0])["MatMulNBits"] == 2


def test_int4_takes_a_gemm_with_its_bias_and_leaves_convolutions_8_bits():
    result, _ = quantized(residual_network(), pictures(12), "int4")
    assert (operators(result)["MatMulNBits"], operators(result)["DequantizeLinear"]) == (1, 4)
    assert max(errors(residual_network(), result, pictures(4, seed=1))) < 0.2


@pytest.mark.parametrize(("to", "bound"), [("float16", 0.003), ("bfloat16", 0.03)])
@pytest.mark.parametrize(("network", "data"), [(residual_network, pictures), (language_model, sentences)])
def test_half_precision_halves_the_weights_and_keeps_the_interface(network, data, to, bound):
    model = network()
    result, report = quantized(model, data(6), to)
    assert set(types_of_products(result)) == {to}
    assert report.bytes < 0.51 * report.original_bytes
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    # ONNX Runtime has no bfloat16 products on a CPU.
    assert (
        max(errors(model, result, data(4, seed=1), ["sardonyx", "onnxruntime"][: 1 + (to == "float16")]))
        < bound
    )


def overflowing():
    graph = """g (float[n, 64] x) => (float[n, 64] y) <float huge = {1e6}, float tiny = {1e-12}> {
        a = MatMul(x, w)  b = Mul(a, huge)  c = MatMul(b, w)  d = Div(c, huge)
        e = MatMul(d, w)  f = Max(e, tiny)  y = Log(f) }"""
    return parse(graph, w=weights(64, 64))


def test_float16_keeps_what_would_overflow_or_vanish_in_float32():
    result, report = quantized(overflowing(), rows(6, 64), "float16")
    assert types_of_products(result) == ["float16", "float32", "float16"]
    assert not report.float_layers
    assert max(errors(overflowing(), result, rows(4, 64, seed=1))) < 0.05


def test_float16_keeps_the_epsilon_of_a_norm():
    graph = """g (float[n, 64] x) => (float[n, 64] y) <float tiny = {1e-12}, int64[1] last = {-1}> {
        h = MatMul(x, w)  norm = ReduceL2(h, last)  safe = Clip(norm, tiny)  y = Div(h, safe) }"""
    result, _ = quantized(parse(graph, w=weights(64, 64)), rows(6, 64), "float16")
    np.testing.assert_array_equal(sx.load(result).run({"x": np.zeros((1, 64), "f4")})["y"], np.zeros((1, 64)))


def test_without_data_float16_only_stores_the_weights():
    model = language_model()
    result, report = quantized(model, to="float16")
    assert set(types_of_products(result)) == {"float32"}
    assert report.bytes < 0.52 * report.original_bytes
    assert max(errors(model, result, sentences(2))) < 0.003


def test_weights_beyond_float16_stay_float32():
    w = weights(64, 64)
    w[3, 3] = 1e5
    model = parse(
        "g (float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, v)  y = MatMul(a, w) }",
        w=w,
        v=weights(64, 64),
    )
    samples = [{"x": each["x"] / np.float32(100)} for each in rows(6, 64)]
    result, report = quantized(model, samples, "float16")
    assert types_of_products(result) == ["float16", "float32"]
    assert report.layers == 1
    assert max(errors(model, result, samples)) < 0.003


def test_a_bfloat16_model_multiplies_in_bfloat16(tmp_path):
    """Portable code emulates the instruction, and is chosen once in a process."""
    w, x = (each.astype(ml_dtypes.bfloat16) for each in (weights(65, 48), weights(9, 65)))
    graph = """g (float[n, 65] x) => (float[n, 48] y) {
        a = Cast <to = 16> (x)  b = Relu(a)  c = MatMul(b, w)  y = Cast <to = 1> (c) }"""
    onnx.save(parse(graph, w=w), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x.astype("f4"))

    def command(*arguments):
        environment = os.environ | {"SARDONYX_ISA": "portable"}
        call = [sys.executable, "-m", "sardonyx", *arguments]
        return subprocess.check_output(call, cwd=tmp_path, env=environment, text=True)

    assert "DenseBFloat16" in command("inspect", "model.onnx", "--plan")
    command("run", "model.onnx", "x.npy", "-o", "y.npy")
    expected = np.maximum(x.astype("f8"), 0) @ w.astype("f8")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, rtol=2**-8, atol=1e-7)
