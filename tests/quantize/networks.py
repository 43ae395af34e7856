"""Small networks with the traits that make real ones hard to quantise, and ways to judge the results."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

import sardonyx as sx
from samples import parse


def weights(*shape, seed=0):
    """Scaled for the axes after the first."""
    rng = np.random.default_rng([seed, *shape])
    return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype("f4")


def uneven(count):
    """Gains for channels, a few of which are far louder than the rest."""
    return np.where(np.arange(count) % 8 == 3, 30, 1).astype("f4")


def residual_network():
    graph = """g (float[n, 3, h, w] x) => (float[n, 10] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w1)  normal = BatchNormalization(a, gain, shift, shift, one)
        b = Relu(normal)  c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
        [middle] d = Conv <pads = [1, 1, 1, 1]> (c, w2, shift)  e = Relu(d)
        f = Conv(e, w3)  sum = Add(f, c)  k = Relu(sum)  l = Conv(k, w4)  m = Relu(l)
        means = GlobalAveragePool(m)  rows = Flatten(means)  y = Gemm <transB = 1> (rows, w5, bias) }"""
    gain, per_input = uneven(32), uneven(32)[:, None, None]
    return parse(
        graph,
        w1=weights(32, 3, 3, 3),
        w2=weights(32, 32, 3, 3) / per_input,
        w3=weights(32, 32, 1, 1) * per_input[..., None],
        w4=weights(64, 32, 1, 1) / per_input,
        w5=weights(10, 64),
        gain=gain,
        shift=weights(32) / 4,
        one=np.ones(32, "f4"),
        bias=weights(10),
    )


def mobile_network():
    graph = """g (float[n, 3, h, w] x) => (float[n, 8, p, q] y) <float zero = {0}, float six = {6}> {
        a = Conv <strides = [2, 2]> (x, w1, b1)  b = Clip(a, zero, six)
        c = Conv <group = 24, pads = [1, 1, 1, 1]> (b, w2, b1)  d = Clip(c, zero, six)
        left = Conv(d, w3)  right = Conv <group = 2> (d, w4)  both = Concat <axis = 1> (left, right)
        e = Conv(both, w5)  gate = Sigmoid(e)  f = Mul(e, gate)  y = Conv(f, w6) }"""
    shapes = (24, 3, 3, 3), (24, 1, 3, 3), (16, 24, 1, 1), (16, 12, 1, 1), (32, 32, 1, 1), (8, 32, 1, 1)
    return parse(graph, b1=weights(24), **{f"w{at}": weights(*shape) for at, shape in enumerate(shapes, 1)})


def language_model(width=64):
    """Its embedding is also its last layer."""
    graph = """g (int64[n, length] x) => (float[n, length, 96] logits) {
        rows = Gather(table, x)  normal = LayerNormalization(rows, gain)
        [up] a = MatMul(normal, w1)  b = Add(a, b1)  c = Gelu(b)  [down] d = MatMul(c, w2)  e = Add(d, rows)
        head = Transpose(table)  logits = MatMul(e, head) }"""
    w1, w2 = weights(128, width).T / uneven(width)[:, None], weights(width, 128).T
    table = weights(96, 12) @ weights(12, width) * 30 + weights(96, width)
    return parse(graph, table=table, gain=uneven(width), w1=w1, b1=weights(128), w2=w2)


def pictures(count, seed=0):
    rng = np.random.default_rng(seed)
    coarse = rng.standard_normal((count, 1, 3, 4, 4)).repeat(4, -1).repeat(4, -2)
    return [{"x": (each + rng.standard_normal(each.shape) / 3).astype("f4")} for each in coarse]


def sentences(count, seed=0):
    return [{"x": ids} for ids in np.random.default_rng(seed).integers(0, 96, (count, 1, 24))]


def rows(count, width, seed=0):
    return [{"x": x} for x in np.random.default_rng(seed).standard_normal((count, 4, width), "f4")]


def quantized(model, *arguments, **keywords):
    """The model, which the onnx package has checked, and the report."""
    reports = []
    result = sx.load(model).quantize(*arguments, on_report=reports.append, **keywords).to_proto()
    onnx.checker.check_model(result, full_check=True)
    return result, reports[0]


def onnxruntime_session(model, optimized_path=""):
    """With its default options, under which 8-bit products saturate if the weights allow it."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.optimized_model_filepath = 3, str(optimized_path)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def errors(original, model, samples, engines=("sardonyx", "onnxruntime")):
    """The mean relative error of the first output in each engine, against ONNX Runtime's of the original."""
    reference = onnxruntime_session(original)
    opened = {
        "sardonyx": lambda: sx.InferenceSession(model.SerializeToString()),
        "onnxruntime": lambda: onnxruntime_session(model),
    }

    def mean_error(session):
        pairs = [(session.run(None, sample)[0], reference.run(None, sample)[0]) for sample in samples]
        return np.mean([np.linalg.norm(got - wanted) / np.linalg.norm(wanted) for got, wanted in pairs])

    return [mean_error(opened[engine]()) for engine in engines]


def operators(model):
    return Counter(node.op_type for node in model.graph.node)
