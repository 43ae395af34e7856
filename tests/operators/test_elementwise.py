import functools
import math

import ml_dtypes
import numpy as np
import pytest

from .harness import FORMS, Node, element_types, is_float, is_integer, sample, versions, wide

erf = np.vectorize(math.erf, otypes=[np.float64])

FUNCTIONS = {
    "Abs": np.abs,
    "Acos": np.acos,
    "Acosh": np.acosh,
    "Asin": np.asin,
    "Asinh": np.asinh,
    "Atan": np.atan,
    "Atanh": np.atanh,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Erf": erf,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Gelu": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "HardSigmoid": lambda x: np.clip(float(np.float32(0.2)) * x + 0.5, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "IsNaN": np.isnan,
    "LeakyRelu": lambda x: np.where(x < 0, float(np.float32(0.01)) * x, x),
    "Log": np.log,
    "Log1p": np.log1p,
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.rint,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}

OPERATORS = {
    "Add": np.add,
    "And": np.logical_and,
    "Div": lambda a, b: a / b,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Xor": np.logical_xor,
}

BROADCASTS = [
    ((), ()),
    ((3, 1, 19), (4, 1)),
    ((1,), (2, 3)),
    ((2, 0, 3), (1, 3)),
    ((5, 7), ()),
    ((2, 1, 3, 1), (1, 4, 1, 5)),
]

SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-30, 30.0, -30.0, 100.0, -100.0, 1e30, np.inf, -np.inf, np.nan]


def computed(function, *inputs):
    """The result in float64, rounded to the type of the inputs unless it is boolean."""
    result = np.asarray(function(*map(wide, inputs)))
    return result if result.dtype == bool else result.astype(inputs[0].dtype)


@versions(*FUNCTIONS)
def test_functions(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for shape in [(), (0, 2), (3, 13)]:
            x = sample(rng, shape, dtype)
            if op_type == "Erf" and is_integer(dtype):
                x = np.asarray(x * 7, dtype)
            Node(op_type, opset, x).gives(computed(FUNCTIONS[op_type], x))


@pytest.mark.parametrize("op_type", sorted(FUNCTIONS.keys() - {"Not"}))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_keep_their_relative_error_over_the_whole_range(op_type, dtype, rng):
    spread = rng.choice([-1, 1], 30_000) * 10 ** rng.uniform(-12, 7, 30_000)
    x = np.concatenate([SPECIALS, spread, rng.uniform(-12, 12, 30_000)]).astype(dtype)
    # These formulas give NaN at an infinity where the function has a limit. Either is right.
    x = x[~np.isinf(x)] if op_type in ("Gelu", "HardSwish", "Softsign") else x
    # Near their zeros these functions are differences of numbers near 1.
    floor = (
        np.finfo(dtype).eps * 4 if op_type in ("Cos", "Sin", "Gelu", "HardSigmoid", "HardSwish") else 1e-37
    )
    for form in FORMS[0], FORMS[3]:
        (got,) = Node(op_type, 29, x).run(form)
        np.testing.assert_allclose(got, computed(FUNCTIONS[op_type], x), 32 * np.finfo(dtype).eps, floor)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Elu", {"alpha": 2.0}),
        ("Gelu", {"approximate": "tanh"}),
        ("HardSigmoid", {"alpha": -0.7, "beta": 0.1}),
        ("LeakyRelu", {"alpha": 3.0}),
        ("LeakyRelu", {"alpha": -0.5}),
        ("ThresholdedRelu", {"alpha": 0.5}),
    ],
)
def test_functions_with_attributes(op_type, attributes, rng):
    Node(op_type, 22, 3 * sample(rng, (50,)), **attributes).matches_onnxruntime()


@versions(*OPERATORS)
def test_operators(op_type, opset, rng):
    for number, dtype in enumerate(element_types(op_type, opset)):
        shapes = BROADCASTS if number == 0 or dtype == np.float32 else BROADCASTS[1:2]
        for left, right in shapes if opset >= 7 else [((3, 4), (3, 4))]:
            a, b = sample(rng, left, dtype), sample(rng, right, dtype)
            if op_type == "Div":
                b[b == 0] = 1
            Node(op_type, opset, a, b).gives(computed(OPERATORS[op_type], a, b))


@pytest.mark.parametrize("op_type", [*sorted(OPERATORS.keys() - {"And", "Or", "Xor"}), "Pow", "Max", "Min"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_operators_on_special_values(op_type, dtype):
    function = (OPERATORS | {"Pow": np.power, "Max": np.maximum, "Min": np.minimum})[op_type]
    values = np.array([*SPECIALS, 2, 3]).astype(dtype)
    Node(op_type, 21, values[:, None], values).gives(computed(function, values[:, None], values))
    # A constant scalar invites shortcuts.
    for scalar in map(np.asarray, values):
        # NumPy takes one too, and gives sqrt(x) for x ** 0.5, unless the exponent is spelled out.
        expected = computed(function, values, np.full_like(values, scalar))
        Node(op_type, 21, values, scalar).gives(expected, forms=FORMS[2:4])


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Less", "Equal"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integers_are_exact_and_wrap(op_type, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 1, 1, limits.max - 1, limits.max], dtype)
    Node(op_type, 21, values[:, None], values).gives(OPERATORS[op_type](values[:, None], values))


def test_integer_division_truncates_and_never_traps():
    least = np.iinfo(np.int64).min
    Node("Div", 14, [-11, 11, least, 2**62 + 1], [3, -3, -1, 1]).gives([-3, -3, least, 2**62 + 1])
    Node("Div", 14, [1], [0]).fails("by zero")


@pytest.mark.parametrize("op_type", ["Add", "Div", "Greater", "Mul", "Sub"])
def test_early_broadcasting(op_type, rng):
    a, ranked = sample(rng, (2, 3, 4, 5)), [form for form in FORMS if form.first != "unranked"]
    for axis, shape in [(None, ()), (None, (4, 5)), (1, (3, 4)), (0, (2,)), (1, (1, 1))]:
        b = sample(rng, shape)
        aligned = b if axis is None else b.reshape(shape + (1,) * (4 - axis - len(shape)))
        expected = computed(OPERATORS[op_type], a, aligned)
        Node(op_type, 6, a, b, broadcast=1, axis=axis).gives(expected, forms=ranked)


@versions("Pow")
def test_pow(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for exponent_type in element_types(op_type, opset, 1) if opset >= 12 else [dtype]:
            base = sample(rng, (3, 4), dtype)
            exponent = rng.integers(0, 4, (3, 4)).astype(exponent_type)
            Node(op_type, opset, base, exponent).gives(computed(np.power, base, wide(exponent).astype(int)))


def test_pow_of_integers_is_exact():
    Node("Pow", 15, [3, -1, 1, 2, -1], [39, -3, -5, -1, 2**62 + 1]).gives([3**39, -1, 1, 0, -1])
    Node("Pow", 15, [-1, 1], np.full(2, 2**64 - 1, np.uint64)).gives([-1, 1])
    Node("Pow", 15, [4, 10], np.float32([0.5, 1.5])).gives([2, 31])


@versions("Max", "Mean", "Min", "Sum")
def test_variadic_operators(op_type, opset, rng):
    combine = {"Max": np.maximum, "Min": np.minimum}.get(op_type, np.add)

    def function(*inputs):
        result = functools.reduce(combine, inputs)
        return result / len(inputs) if op_type == "Mean" else result

    for dtype in element_types(op_type, opset):
        for shapes in [[(3,)], [(2, 3), (3,), (2, 1)] if opset >= 8 else [(2, 3)] * 3]:
            inputs = [sample(rng, shape, dtype) for shape in shapes]
            Node(op_type, opset, *inputs).gives(computed(function, *inputs))


@versions("Clip")
def test_clip(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, (4, 9), dtype)
        if is_float(dtype):
            x[0, :3] = [np.nan, np.inf, -np.inf]
        limits = ml_dtypes.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)
        for low, high in [(0, 1), (None, 1), (1, None), (2, 1), (None, None)][: 5 if opset >= 11 else 1]:
            bounds = [None if bound is None else np.array(bound, dtype) for bound in (low, high)]
            raised = np.maximum(x, np.array(limits.min, dtype) if low is None else bounds[0])
            expected = np.minimum(raised, np.array(limits.max, dtype) if high is None else bounds[1])
            if opset >= 11:
                Node(op_type, opset, x, *bounds).gives(expected)
            else:
                Node(op_type, opset, x, min=float(low), max=float(high)).gives(expected)


@versions("Where")
def test_where(op_type, opset, rng):
    for dtype in element_types(op_type, opset, 1):
        for shapes in [((), (), ()), ((3, 1, 1), (4, 1), (19,)), ((2, 5), (), (2, 5)), ((0,), (2, 1), ())]:
            inputs = [sample(rng, shapes[0], bool), *(sample(rng, shape, dtype) for shape in shapes[1:])]
            Node(op_type, opset, *inputs).gives(np.where(*inputs))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_large_broadcasts_are_split_between_threads(dtype, rng):
    for left, right in [((70_001,), ()), ((301, 1, 7), (37, 1)), ((3, 1), (30_011,)), ((20_011, 3), (3,))]:
        a, b = sample(rng, left, dtype), sample(rng, right, dtype)
        Node("Sub", 14, a, b).gives(a - b, forms=FORMS[:4])
        Node("Less", 13, a, b).gives(a < b, forms=FORMS[:4])
        Node("Where", 16, a > 0, b, a).gives(np.where(a > 0, b, a), forms=FORMS[:4])


@pytest.mark.parametrize("op_type", ["Cos", "Sin"])
def test_a_wave_reaches_its_peaks(op_type):
    x = np.float32([0, -0.0, *(np.arange(-40, 40) * np.pi / 2)])
    [got], expected = Node(op_type, 22, x).run(), FUNCTIONS[op_type](x)
    is_whole = expected == np.round(expected)
    assert got[is_whole].tobytes() == expected[is_whole].tobytes()
