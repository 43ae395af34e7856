"""Making a fixed axis dynamic: the result treats each sample as the original would, or is refused."""

import numpy as np
import pytest

import sardonyx as sx
from judges import assert_gives, interface, run_outside
from samples import normal, parse


def ints(*values):
    return np.array(values, np.int64)


def test_reshapes_are_mended():
    graph = """g (float[1, 2, 2] x) => (float[1, 4] y) <float[1, 4] flat> {
        flat = Reshape(x, a)  rows = Reshape(flat, b)  h = Relu(rows)  y = Reshape(h, c) }"""
    fixed, x = sx.load(parse(graph, a=ints(1, -1), b=ints(2, 2), c=ints(1, 4))), normal(2, 4)
    model = fixed.with_axis("x", 0, "batch")
    assert interface(model) == [("x", ("batch", 2, 2)), ("y", ("batch", 4))]
    assert_gives(model, {"x": x.reshape(2, 2, 2)}, {"y": np.maximum(x, 0)})
    assert (
        interface(model.with_dims({"batch": 3}))
        == interface(fixed.with_axis("x", 0, 3))
        == [("x", (3, 2, 2)), ("y", (3, 4))]
    )


def exported(body, batch, weights):
    """A model of `batch` samples of shape [3, 4]. `weights` makes its constants from that size."""
    graph = f"g (float[{batch}, 3, 4] x) => (y) {{ {body} }}"
    return sx.load(parse(graph, **weights(batch))).infer_shapes()


TIME_FIRST = "t = Transpose <perm = [1, 0, 2]> (x)"
BATCH_FIRST = "y = Transpose <perm = [1, 0, 2]> (u)"

MENDED = {
    "heads": (
        f"""{TIME_FIRST}  h = Reshape(t, heads)  p = Softmax <axis = 0> (h)
            u = Reshape(p, back)  {BATCH_FIRST}""",
        lambda n: {"heads": ints(-1, 2 * n, 2), "back": ints(3, n, 4)},
    ),
    "rows of a matrix": (
        "r = Reshape(x, rows)  p = MatMul(r, w)  y = Reshape(p, back)",
        lambda n: {"rows": ints(3 * n, 4), "w": normal(4, 2), "back": ints(n, 3, 2)},
    ),
    "a class token": (
        "y = Concat <axis = 1> (token, x)",
        lambda n: {"token": normal(1, 1, 4).repeat(n, 0)},
    ),
    "an expanded class token": (
        "e = Expand(token, shape)  y = Concat <axis = 1> (e, x)",
        lambda n: {"token": normal(1, 1, 4), "shape": ints(n, 1, 4)},
    ),
    "the sizes of a Resize": (
        'y = Resize <mode = "linear"> (x, , , sizes)',
        lambda n: {"sizes": ints(n, 3, 8)},
    ),
    "an initial state": (
        f"{TIME_FIRST}  all, u = GRU <hidden_size = 2> (t, w, r, , , state)  {BATCH_FIRST}",
        lambda n: {"w": normal(1, 6, 4), "r": normal(1, 6, 2), "state": normal(1, 1, 2).repeat(n, 1)},
    ),
    "an Expand": (
        "m = ReduceMax(x, last)  y = Expand(m, shape)",
        lambda n: {"last": ints(-1), "shape": ints(n, 3, 4)},
    ),
    "a stack of two views": (
        """n = Neg(x)  a = Unsqueeze(x, first)  b = Unsqueeze(n, first)  s = Concat <axis = 0> (a, b)
           f = Reshape(s, flat)  t = Tanh(f)  r = Reshape(t, back)
           y = ReduceMax <keepdims = 0> (r, first)""",
        lambda n: {"first": ints(0), "flat": ints(-1, 3, 4), "back": ints(2, -1, 3, 4)},
    ),
    "positions that are computed": (
        """s = Shape(x)  n = Gather(s, zero)  rows = Range(zero, n, one)  r = Unsqueeze(rows, last)
           m = ReduceMax <keepdims = 0> (x, last)  i = ArgMax <axis = 1> (m)  at = Concat <axis = 1> (r, i)
           y = GatherND(x, at)""",
        lambda n: {"zero": np.array(0), "one": np.array(1), "last": ints(-1)},
    ),
    "a branch": (
        """s = ReduceSum <keepdims = 0> (w)  c = Cast <to = 9> (s)  y = If(c) <
            then_branch = a () => (o) { o = Reshape(x, flat) },
            else_branch = b () => (o) { o = Flatten(x) }>""",
        lambda n: {"w": normal(2), "flat": ints(n, 12)},
    ),
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", MENDED)
def test_each_sample_gives_what_it_gave(name, batch):
    body, weights = MENDED[name]
    fixed = exported(body, batch, weights)
    model = fixed.with_axis("x", 0, "batch")
    assert model.outputs[0].shape[0] == "batch"
    x = normal(6, 3, 4)
    y = np.concatenate([run_outside(fixed, {"x": part})["y"] for part in np.split(x, 6 // batch)])
    for count in 1, 3, 6:
        assert_gives(model, {"x": x[:count]}, {"y": y[:count]})


REFUSED = {
    "a constant for each sample": (2, "y = Add(x, w)", {"w": normal(2, 3, 4)}),
    "a token for each sample": (2, "y = Concat <axis = 1> (w, x)", {"w": normal(2, 1, 4)}),
    "a Squeeze": (1, "y = Squeeze(x, first)", {"first": ints(0)}),
    "a Squeeze without axes": (1, "y = Squeeze(x)", {}),
    "the only sample": (1, "y = Gather(x, zero)", {"zero": np.array(0)}),
    "a Slice of all samples": (2, "y = Slice(x, zero, two)", {"zero": ints(0), "two": ints(2)}),
    "a Split into samples": (2, "y, z = Split(x, ones)", {"ones": ints(1, 1)}),
    "a product over the samples": (2, "f = Flatten(x)  y = MatMul(w, f)", {"w": normal(5, 2)}),
    "a mean by division": (
        2,
        "s = ReduceSum(x, first)  y = Div(s, two)",
        {"first": ints(0), "two": np.float32(2)},
    ),
    "a loss that is divided by the batch": (2, "s = ReduceSum(x)  y = Div(s, two)", {"two": np.float32(2)}),
    "an unbiased variance": (
        3,
        "s = Mul(x, x)  m = ReduceMean(s, first)  y = Mul(m, correction)",
        {"first": ints(0), "correction": np.float32(3 / 2)},
    ),
    "a folded arange": (
        1,
        """m = ReduceMax <keepdims = 0> (x, last)  i = ArgMax <axis = 1> (m)
           at = Concat <axis = 1> (rows, i)  y = GatherND(x, at)""",
        {"last": ints(-1), "rows": np.array([[0]])},
    ),
    "an assignment to a column": (
        1,
        "y = ScatterND(x, at, row)",
        {"at": np.array([[[0, 0]]]), "row": normal(1, 1, 4)},
    ),
    "a strided view": (2, "f = Reshape(x, flat)  y = Gather(f, at)", {"flat": ints(-1), "at": ints(0, 12)}),
    "samples as filters": (1, "w = Reshape(x, filters)  y = Conv(x, w)", {"filters": ints(2, 3, 2)}),
    "a softmax over merged samples": (
        1,
        "r = Reshape(x, rows)  y = Softmax <axis = 0> (r)",
        {"rows": ints(3, 4)},
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_works_only_at_the_old_size_is_refused(name):
    batch, body, weights = REFUSED[name]
    with pytest.raises(sx.UnsupportedError, match="export the model again"):
        exported(body, batch, lambda n: weights).with_axis("x", 0, "batch")


def test_copies_that_are_joined_along_the_batch():
    body = "n = Neg(x)  both = Concat <axis = 0> (x, n)  r = Reshape(both, apart)  y = ReduceMax(r, first)"
    fixed, x = exported(body, 1, lambda n: {"apart": ints(2, 1, -1), "first": ints(0)}), normal(5, 3, 4)
    assert_gives(fixed.with_axis("x", 0, "batch"), {"x": x}, {"y": np.abs(x).reshape(1, 5, 12)})


def test_the_size_of_an_image():
    graph = """g (float[1, 2, 8, 8] x) => (float[1, 3] y) {
        c = Conv <strides = [2, 2]> (x, w)  p = GlobalAveragePool(c)  y = Reshape(p, flat) }"""
    weights, x = {"w": normal(3, 2, 3, 3), "flat": ints(1, 3)}, normal(1, 2, 11, 5)
    model = sx.load(parse(graph, **weights)).with_axis("x", 2, "height").with_axis("x", 3, "width")
    assert_gives(model, {"x": x}, run_outside(parse(graph.replace("8, 8", "11, 5"), **weights), {"x": x}))
