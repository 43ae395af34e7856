"""Small models for the tests of the command and the package."""

import re
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

EXAMPLES = Path(__file__).parents[1] / "examples"

# Every element type that NumPy and ONNX share, apart from strings.
NUMPY_TYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]


def parse(graph, opsets='"" : 21', **weights):
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {graph}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def saved(model, path="model.onnx"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def identity(**inputs):
    """A model that gives back each input `x` as `x_out`. A type is a TypeProto, or a (dtype, shape)."""

    def declared(name, kind):
        if isinstance(kind, tuple):
            kind = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(kind[0])), kind[1])
        return helper.make_value_info(name, kind)

    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in inputs],
        "identity",
        [declared(name, kind) for name, kind in inputs.items()],
        [declared(f"{name}_out", kind) for name, kind in inputs.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", onnx.defs.onnx_opset_version())])


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, dtype=np.float32)


def dense():
    """Returns a model of `y = max(x @ w, 0)` with the inner value `product`, and its `w`."""
    w = normal(4, 3)
    graph = "dense (float[batch, 4] x) => (float[batch, 3] y) { product = MatMul(x, w)  y = Relu(product) }"
    return parse(graph, w=w), w


def language_model(attention="written out"):
    """One layer of two heads of 16, over 20 tokens, with its keys and values as inputs and outputs."""
    pasts, presents = (f"{name}.0.key, {name}.0.value" for name in ("past_key_values", "present"))
    heads = " ".join(
        f"{x}1 = Reshape({x}, split)  {x}2 = Transpose <perm = [0, 2, 1, 3]> ({x}1)" for x in "qkv"
    )
    body = {
        "written out": f"""{heads}
            present.0.key = Concat <axis = -2> (past_key_values.0.key, k2)
            present.0.value = Concat <axis = 2> (past_key_values.0.value, v2)
            keys = Transpose <perm = [0, 1, 3, 2]> (present.0.key)  s = MatMul(q2, keys)  p = Softmax(s)
            o1 = MatMul(p, present.0.value)  o2 = Transpose <perm = [0, 2, 1, 3]> (o1)
            o = Reshape(o2, merged)""",
        "Attention": f'o, {presents} = Attention <q_num_heads = 2, kv_num_heads = 2> (q, k, v, "", {pasts})',
        "GroupQueryAttention": f"""o, {presents} = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 2> (q, k, v, {pasts}, last, total)""",
    }[attention]
    lengths = ", int32[n] last, int32 total" if attention == "GroupQueryAttention" else ""
    declared = "float[n, 2, {1}, 16] {0}.0.key, float[n, 2, {1}, 16] {0}.0.value".format
    graph = f"""g (int64[n, new] input_ids, {declared("past_key_values", "seen")}{lengths})
        => (float[n, new, 20] logits, {declared("present", "all")})
        <int64[4] split = {{0, 0, 2, 16}}, int64[3] merged = {{0, 0, 32}}> {{
        x = Gather(table, input_ids)  q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
        {body}  logits = MatMul(o, head) }}"""
    wq, wk, wv = normal(3, 32, 32) / 6
    weights = {"table": normal(20, 32), "wq": wq, "wk": wk, "wv": wv, "head": normal(32, 20) / 6}
    return parse(re.sub(r"\w+\.0\.\w+", r'"\g<0>"', graph), '"" : 23, "com.microsoft" : 1', **weights)


def slow():
    """A model whose chain of products takes long enough to be stopped, on an `x` of 512 by 512."""
    steps = " ".join(f"v{i + 1} = MatMul(v{i}, x)" for i in range(2000))
    return parse(f"slow (float[n, n] x) => (float[n, n] v2000) {{ v0 = Tanh(x) {steps} }}")


def damaged(data, count):
    """Seeded copies of a file that are cut off, or have a few bytes changed."""
    generator = np.random.default_rng(len(data))
    for _ in range(count):
        copy = bytearray(data)
        if generator.random() < 0.2:
            del copy[generator.integers(len(copy)) :]
        else:
            for position in generator.integers(len(copy), size=generator.integers(1, 4)):
                copy[position] = generator.choice([0, 1, 0x7F, 0x80, 0xFF, generator.integers(256)])
        yield bytes(copy)


def written(name, contents):
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
