"""Each covered function against NumPy itself, at two sizes, with a dynamic axis and without."""

import math
import runpy

import numpy as np
import pytest
import scipy.fft
import scipy.special

import sardonyx as sx
from samples import EXAMPLES
from sardonyx._export.numpy import dispatch, formulas

from . import numpy_expressions as listed
from .judge import assert_exports
from .variables import each_of, function_of, inputs_for

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = [("f4", None), ("f8", None), ("f4", "nan")]
INTEGERS = [("i8", None), ("i4", None), ("u1", None)]
UFUNCS = sorted(
    {each.__name__ for each in vars(np).values() if isinstance(each, np.ufunc) and not each.signature}
)


def leaves(result):
    return (
        [leaf for part in result for leaf in leaves(part)] if isinstance(result, tuple | list) else [result]
    )


def compare(expression, forms):
    function, parameters = function_of(expression, {"np": np, "math": math, "scipy": scipy})
    compared = 0
    for dtype, edges in forms:
        inputs = [inputs_for(expression, parameters, n, dtype, edges) for n in (3, 6)]
        try:
            cases = [(each, leaves(function(*(array.copy() for array in each)))) for each in inputs]
        except TypeError:
            # NumPy itself does not take this type.
            continue
        assert_exports(sx.trace_numpy(function, *inputs[0], verify=False), cases)
        if not compared:
            assert_exports(sx.trace_numpy(function, *inputs[1], dynamic_shapes=False), cases[1:])
        compared += 1
    assert compared


@pytest.mark.parametrize("name", [name for name in UFUNCS if name != "isnat"])
def test_ufuncs(name):
    is_unary = getattr(np, name).nin == 1
    forms = [(dtype, "all") for dtype in ["f4", "f8", "f2", "i8", "i4", "i1", "u1", "u2", "u8", "?"]]
    if name in ("sin", "cos", "tan", "lcm", "gcd", "reciprocal"):
        # Huge integers have no precision as angles, and NumPy's other cases depend on the processor.
        forms = [(dtype, edges if dtype[0] == "f" else None) for dtype, edges in forms]
    if name == "reciprocal":
        compare("np.reciprocal(x + (x == 0))", forms[:-1])
    elif name == "power":
        compare("np.power(x, abs(m[:, None] // 2)), m**2, m**0.5, 2 ** (k + 5), m**3", forms)
    elif name == "ldexp":
        compare("np.ldexp(m, k)", forms)
    else:
        compare(
            f"np.{name}(x)" if is_unary else f"np.{name}(x, y), np.{name}(m, 3), np.{name}(c, m[0])", forms
        )


def test_types_are_promoted_as_in_numpy_2():
    expression = (
        "m + 1, m * 0.5, m + np.float32(1), m + k, m / 2, m > -1, m == 300, m + len(m), b + b, m + u, m < k"
    )
    compare(expression, [(dtype, None) for dtype in ["f2", "f4", "f8", "i1", "i4", "u1", "u4", "u8", "?"]])


@each_of(listed.OF_ANY_TYPE)
def test_functions_of_any_type(expression):
    compare(expression, [*FLOATS, *INTEGERS, ("?", None)])


@each_of(listed.OF_NUMBERS)
def test_functions_of_numbers(expression):
    compare(expression, FLOATS + INTEGERS[:2])


@each_of(listed.OF_MATRICES + listed.OF_OTHER_ARRAYS + listed.SPECIAL)
def test_functions_of_floats(expression):
    compare(expression, FLOATS[:2])


def test_integer_sums_and_products_keep_every_bit():
    compare(
        "x.sum(1), x.prod(0), np.cumsum(x, 2), x @ m[0], x.max(1), np.sort(x), x // 3",
        [("i8", "all"), ("u8", "all")],
    )


def test_axes_of_size_zero():
    reductions = "e.sum(1), e.prod(1), e.mean(1), e.any(1), e.all(), e.max(1, initial=0)"
    compare(f"e = x[:, :0]; {reductions}, np.sort(e, 1), e.mT @ e", FLOATS[:1] + INTEGERS[:1])
    compare(
        "e = v[v > 99]; e.sum(), e.mean(), np.sort(e), np.unique(e), np.cumsum(e), e[::-1], e.reshape(-1, 1)",
        FLOATS[:1],
    )


def test_every_rule_is_compared_and_the_documented_table_is_current():
    script = runpy.run_path(str(EXAMPLES.parent / "scripts" / "make_numpy_table.py"))
    compared = set(map(id, script["covered"]().values()))
    dispatch.find_rule(np.sum)
    names = [*dispatch.RULES, *(f"scipy.special.{name}" for name in formulas.SCIPY)]
    # The other libraries' rules are for kernels, which their own tests reach through public functions.
    names = [name for name in names if name.startswith(("numpy.", "scipy.special."))]
    untested = [name for name in names if id(dispatch.resolve(name)) not in compared]
    assert untested == ["numpy.fix"], "which is deprecated"
    page = script["PAGE"].read_text("utf-8")
    assert page == script["updated"](page), "run scripts/make_numpy_table.py"
