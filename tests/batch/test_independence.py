"""Splitting a table never changes a result: ONNX Runtime on the whole table is the judge."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from samples import normal, parse, saved

ROWS = 12
CONSTANTS = """
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1},
    int64 first = {0}, int64 second = {1}, int64[1] far = {1000000000}, int64[1] before = {-1000000000},
    int64[3] cube = {-1, 2, 3}, int64[2] thirds = {-1, 3}, int64[2] rows = {-1, 6},
    int64[2] columns = {6, -1}, int64[4] image = {-1, 1, 2, 3}, int64[4] beside = {0, 1, 0, -1},
    int64[4] below = {1, 0, -1, 0}, float[4] twice = {1, 1, 2, 2}, float half = {0.5},
    int64[3] steps = {-1, 3, 2}, int64 five = {5}, int64 six = {6}"""
WEIGHTS = {
    "w": normal(6, 6),
    "v": normal(6),
    "filters": normal(2, 1, 2, 2),
    "gates": normal(1, 8, 2),
    "state": normal(1, 8, 2) / 2,
    "by_row": normal(ROWS, 6),
}
COUNT = "s = Shape(x)  n = Slice(s, zero, one)"
NUMBERS = f"""{COUNT}  k = Squeeze(n)  r = Range(first, k, second)  row = Unsqueeze(r, one)
    best = ArgMax <axis = 1> (x)  flat = Reshape(x, back)"""

APART = {
    "dense": "h = Gemm(x, w, v)  y = Softmax(h)",
    "by a vector": "y = MatMul(x, v)",
    "transposed twice": "t = Transpose(x)  p = MatMul(w, t)  y = Transpose(p)",
    "merged and split": "a = Reshape(x, thirds)  b = Softmax(a)  y = Reshape(b, rows)",
    "attention": """a = Reshape(x, cube)  t = Transpose <perm = [0, 2, 1]> (a)  s = MatMul(a, t)
        p = Softmax(s)  y = MatMul(p, a)""",
    "a class token": f"""{COUNT}  shape = Concat <axis = 0> (n, one)  token = Expand(v, shape)
        y = Concat <axis = 1> (token, x)""",
    "convolution": """a = Reshape(x, image)  r = Resize(a, "", twice)  c = Conv(r, filters)
        y = MaxPool <kernel_shape = [2, 2]> (c)""",
    "recurrent": """a = Reshape(x, steps)  t = Transpose <perm = [1, 0, 2]> (a)
        all, last = LSTM <hidden_size = 2> (t, gates, state)  y = Squeeze(last, zero)""",
    "sorted": "y, i = TopK(x, two)",
    "normalised": "y = LayerNormalization(x, v)",
    "padded and cut": "p = Pad(x, beside)  y = Slice(p, one, far, one)",
    "summed along a row": "y = CumSum(x, second)",
    "gathered in a row": "i = ArgMax <axis = 1> (x)  y = GatherElements <axis = 1> (x, i)",
    "einsum": 'y = Einsum <equation = "ni,ij->nj"> (x, w)',
}
# A fixed batch makes constants of the row numbers, and the proof does not read those.
BY_ROW_NUMBERS = {
    "at an offset": f"{NUMBERS}  start = Mul(row, six)  i = Add(best, start)  y = Gather(flat, i)",
    "at coordinates": f"{NUMBERS}  i = Concat <axis = -1> (row, best)  y = GatherND(x, i)",
}
TOGETHER = {
    "at another stride": f"{NUMBERS}  start = Mul(row, five)  i = Add(best, start)  y = Gather(flat, i)",
    "in the row before": f"{NUMBERS}  start = Mul(row, six)  i = Add(start, back)  y = Gather(flat, i)",
    "at swapped coordinates": f"""{NUMBERS}  c = Mod(row, two)  d = Mod(best, two)
        i = Concat <axis = -1> (d, c)  y = GatherND(x, i)""",
    "shifted by the rows beyond two": f"""{COUNT}  pair = Slice(by_row, zero, two, zero)
        p = Slice(pair, zero, n, zero)  ps = Shape(p)  k = Slice(ps, zero, one)  d = Sub(n, k)  e = Neg(d)
        pads = Concat <axis = 0> (d, zero, e, zero)  y = Pad(x, pads)""",
    "as many columns as rows": f"""{COUNT}  m = ReduceMax(v)  u = Sub(m, m)  i = Cast <to = 7> (u)
        part = Slice(x, i, n, one)  y = ReduceSum(part, one)""",
    "scattered into the first row": """at = Unsqueeze(two, one)  value = Cast <to = 1> (at)
        y = ScatterElements <axis = 1> (x, at, value)""",
    "centred": "m = ReduceMean(x, zero)  y = Sub(x, m)",
    "by the largest": "m = ReduceMax(x)  y = Div(x, m)",
    "softmax down": "y = Softmax <axis = 0> (x)",
    "summed down": "y = CumSum(x, first)",
    "by the count": f"{COUNT}  f = Cast <to = 1> (n)  y = Div(x, f)",
    "by the size": "n = Size(x)  f = Cast <to = 1> (n)  y = Mul(x, f)",
    "by the position": f"""{COUNT}  k = Squeeze(n)  r = Range(first, k, second)  f = Cast <to = 1> (r)
        c = Unsqueeze(f, one)  y = Add(x, c)""",
    "a weight for each position": f"{COUNT}  p = Slice(by_row, zero, n)  y = Add(x, p)",
    "reversed": "y = Slice(x, back, before, zero, back)",
    "shifted": "y = Pad(x, below)",
    "rolled": "a = Slice(x, one, far, zero)  b = Slice(x, zero, one, zero)  y = Concat <axis = 0> (a, b)",
    "against the first": "f = Gather(x, first)  y = Sub(x, f)",
    "against each other": "t = Transpose(x)  g = MatMul(x, t)  y = MatMul(g, x)",
    "scrambled": "a = Reshape(x, columns)  y = Transpose(a)",
    "scrambled back": "t = Transpose(x)  y = Reshape(t, rows)",
    "as steps in time": """a = Reshape(x, steps)  all = LSTM <hidden_size = 2> (a, gates, state)
        y = Squeeze(all, one)""",
    "quantised by range": "q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)",
    "a lower triangle": "y = Trilu <upper = 0> (x)",
    "sorted down": f"{COUNT}  y, i = TopK <axis = 0> (x, n)",
    "the positions of maxima": """a = Reshape(x, image)  m, i = MaxPool <kernel_shape = [2, 2]> (a)
        y = Cast <to = 1> (i)""",
    "normalised as a whole": "y = LayerNormalization <axis = 0> (x, v)",
    "a column by the count": f"{COUNT}  i = Mod(n, two)  y = Gather <axis = 1> (x, i)",
    "in a branch": """c = Greater(half, half)  y = If(c) <then_branch = a () => (float[] p) { p = Abs(x) },
        else_branch = b () => (float[] q) { q = CumSum(x, first) }>""",
}


def model_of(body, batch="n"):
    model = parse(f"g (float[{batch}, 6] x) => (float[] y) <{CONSTANTS}> {{ {body} }}", **WEIGHTS)
    return saved(model)


def reference(model, x):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options).run(None, {"x": x})[0]


@pytest.mark.parametrize("name", [*APART, *BY_ROW_NUMBERS, *TOGETHER])
def test_any_batch_size_gives_the_result_of_the_whole(command, name):
    model, x = model_of((APART | BY_ROW_NUMBERS | TOGETHER)[name]), normal(ROWS, 6)
    np.save("x.npy", x)
    for size in 1, 5:
        notes = command("run", model, "x.npy", "--batch-size", size, "-o", "y.npy").err
        assert ("runs whole" in notes) == (name in TOGETHER)
        np.testing.assert_allclose(np.load("y.npy"), reference(model, x), rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", APART)
def test_a_fixed_batch_of_independent_rows_is_padded(command, name):
    x = normal(ROWS + 1, 6)
    np.save("x.npy", x)
    expected = reference(model_of(APART[name]), x)
    command("run", model_of(APART[name], 4), "x.npy", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), expected, rtol=1e-4, atol=1e-5, strict=True)


# With a fixed batch, the number of rows is a constant like any other.
@pytest.mark.parametrize(
    "name",
    sorted(
        set(TOGETHER) - {"as many columns as rows", "by the count", "by the size", "a column by the count"}
    ),
)
def test_a_fixed_batch_of_dependent_rows_is_refused(command, name):
    np.save("x.npy", normal(ROWS + 1, 6))
    error = command(
        "run", model_of(TOGETHER[name], 4), "x.npy", "--batch-size", 4, "-o", "y.npy", status=1
    ).err
    assert "the rows are not split or padded" in error
    assert not Path("y.npy").exists()


def test_a_zero_point_for_each_row_ties_a_fixed_batch_to_its_positions(command):
    graph = (
        "g (uint8[2, 2] x) => (int32[2, 2] y) <uint8[2] zeros = {0, 1}> { y = MatMulInteger(x, w, zeros) }"
    )
    np.save("x.npy", np.ones((6, 2), "u1"))
    model = saved(parse(graph, w=np.ones((2, 2), "u1")))
    assert "may combine" in command("run", model, "x.npy", "-o", "-", status=1).err


def test_files_of_one_sample_are_refused_by_a_model_that_combines_samples(command):
    x = normal(3, 6)
    Path("samples").mkdir()
    for index, row in enumerate(x):
        np.save(f"samples/{index}.npy", row[None])
    model = model_of(TOGETHER["centred"])
    assert 'computes "m" combines the rows' in command("run", model, "samples", "-o", "y.npy", status=1).err
    command("run", model, "samples", "--row-by-row", "-o", "y.npy")
    assert not np.load("y.npy").any()

    command("run", model_of(TOGETHER["by the largest"]), "samples", "--batch-size", 3, "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), x / x.max(1, keepdims=True), rtol=1e-6)
