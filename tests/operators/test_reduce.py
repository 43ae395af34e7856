import numpy as np
import pytest

from .harness import FORMS, SCHEMAS, Node, element_types, ints, is_float, random_shape, sample, versions, wide

REDUCTIONS = {
    "ReduceL1": lambda x, **along: np.abs(x).sum(**along),
    "ReduceL2": lambda x, **along: np.sqrt(np.square(x).sum(**along)),
    "ReduceLogSum": lambda x, **along: np.log(x.sum(**along)),
    "ReduceLogSumExp": lambda x, **along: np.log(np.exp(x).sum(**along)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **along: np.square(x).sum(**along),
}


def check(op_type, opset, x, axes, keep, forms=FORMS):
    expected = np.asarray(REDUCTIONS[op_type](wide(x), axis=tuple(axes) or None, keepdims=keep)).astype(
        x.dtype
    )
    if "axes" in SCHEMAS[op_type][opset].attributes:
        Node(op_type, opset, x, axes=axes or None, keepdims=int(keep)).gives(expected, forms=forms)
    else:
        Node(op_type, opset, x, ints(*axes), keepdims=int(keep)).gives(expected, forms=forms)


@versions(*REDUCTIONS)
def test_reductions(op_type, opset, rng):
    for dtype in element_types(op_type, opset) + [np.float32] * 4:
        x = sample(rng, random_shape(rng, rng.integers(5), most=3), dtype)
        if "Log" in op_type:
            x = np.asarray(np.abs(x) + 1, dtype)
        if op_type == "ReduceProd":
            x = np.asarray(np.minimum(np.abs(x), 1), dtype)
        axes = rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)] - (x.ndim if opset >= 11 else 0)
        check(op_type, opset, x, axes.tolist(), bool(rng.integers(2)))


@pytest.mark.parametrize("op_type", ["ReduceMax", "ReduceMean", "ReduceSum"])
def test_large_reductions_and_nan(op_type, rng):
    x = sample(rng, (67, 5, 131)) / 8
    x[3, 2, 100] = np.nan
    for axes in [0], [1], [2], [0, 2], [1, 2], []:
        check(op_type, 13, x, axes, keep=False, forms=FORMS[:4])


@pytest.mark.parametrize(
    ("op_type", "dtype", "expected"),
    [
        ("ReduceSum", np.float32, 0),
        ("ReduceProd", np.int64, 1),
        ("ReduceMax", np.float16, -np.inf),
        ("ReduceMax", np.int32, -(2**31)),
        ("ReduceMax", np.bool_, False),
        ("ReduceMin", np.uint8, 255),
        ("ReduceLogSumExp", np.float64, -np.inf),
    ],
)
def test_reducing_nothing_gives_the_identity(op_type, dtype, expected):
    x = np.zeros((2, 0), dtype)
    Node(op_type, 20, x, ints(1)).gives(np.full((2, 1), expected, dtype))
    Node(op_type, 20, x, ints(0), keepdims=0).gives(x[0])


def test_no_axes_may_mean_none(rng):
    x = sample(rng, (2, 3))
    for axes in None, ints():
        Node("ReduceSum", 13, x, axes, noop_with_empty_axes=1, keepdims=0).gives(x)
        Node("ReduceSumSquare", 18, x, axes, noop_with_empty_axes=1).gives(x * x)


def test_large_integers_stay_exact():
    x = ints(2**62 + 1, 2**62 + 3, -(2**62))
    Node("ReduceMax", 20, x).gives([2**62 + 3])
    Node("ReduceSum", 13, x).gives([2**62 + 4])


@versions("GlobalAveragePool", "GlobalMaxPool")
def test_global_pools(op_type, opset, rng):
    reduce = np.mean if op_type == "GlobalAveragePool" else np.max
    for dtype in element_types(op_type, opset):
        for shape in [(2, 3, 5), (1, 19, 7, 7), (0, 2, 3, 3), (2, 2, 1, 3, 4)]:
            x = sample(rng, shape, dtype)
            Node(op_type, opset, x).gives(
                reduce(wide(x), tuple(range(2, x.ndim)), keepdims=True).astype(dtype)
            )


@versions("CumSum", "CumProd")
def test_cumulative(op_type, opset, rng):
    scan = np.cumulative_sum if op_type == "CumSum" else np.cumulative_prod
    for dtype in element_types(op_type, opset):
        for exclusive, reverse in np.ndindex(2, 2):
            x = sample(rng, random_shape(rng, rng.integers(1, 4), least=0), dtype)
            axis = int(rng.integers(-x.ndim, x.ndim))
            flipped = (axis,) * reverse
            totals = scan(np.flip(wide(x), flipped), axis=axis, include_initial=True)
            expected = np.flip(np.delete(totals, -exclusive, axis), flipped).astype(dtype)
            given = np.array(axis, np.int32 if is_float(dtype) else np.int64)
            Node(op_type, opset, x, given, exclusive=exclusive, reverse=reverse).gives(expected)
