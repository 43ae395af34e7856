"""Operators that are written as Python functions."""

import numpy as np
import pytest

import sardonyx as sx
from samples import normal, parse

X = normal(2, 4)
MODEL = parse(
    """g (float[n, 4] x) => (float[n, 4] y, int64[n] place) {
        [shift] h = acme.Shift<by = 2.0>(x)
        [best] top, place = acme.Best(h)
        y = Sub(h, top) }""",
    '"" : 21, "acme" : 1',
)


def shift(x, by=1.0):
    return x + by


def best(x):
    return x.max(1, keepdims=True), x.argmax(1)


def options_with(function=shift, infer=None):
    options = sx.SessionOptions()
    options.register_custom_operator("acme", "Shift", function, infer)
    options.register_custom_operator("acme", "Best", best)
    return options


@pytest.mark.parametrize("infer", [None, lambda x, by: (x.dtype, x.shape)])
def test_functions_take_arrays_and_attributes(infer):
    y, place = sx.InferenceSession(MODEL, options_with(infer=infer)).run(None, {"x": X})
    np.testing.assert_allclose(y, X - X.max(1, keepdims=True), atol=1e-6)
    np.testing.assert_array_equal(place, X.argmax(1), strict=True)


def test_a_model_notices_that_its_options_have_changed():
    model, options = sx.load(MODEL), options_with()
    np.testing.assert_array_equal(model.run({"x": X}, ["h"], options=options)["h"], X + 2)
    options.register_custom_operator("acme", "Shift", lambda x, by: x - by)
    np.testing.assert_array_equal(model.run({"x": X}, ["h"], options=options)["h"], X - 2)


def test_a_function_cannot_write_to_the_callers_input():
    x = X.copy()
    sx.InferenceSession(MODEL, options_with(lambda x, by: np.add(x, by, out=x))).run(None, {"x": x})
    np.testing.assert_array_equal(x, X)


def test_a_broken_promise_is_an_error():
    for options in (
        options_with(lambda x, by: x.astype(np.float64)),
        options_with(lambda x, by: x[:1], lambda x, by: (x.dtype, x.shape)),
    ):
        with pytest.raises(sx.InvalidModelError, match='Shift node "shift"'):
            sx.InferenceSession(MODEL, options).run(None, {"x": X})


def test_an_exception_is_the_cause_of_the_error_and_ctrl_c_passes_through():
    def interrupted(x, by):
        raise KeyboardInterrupt

    with pytest.raises(sx.InvalidModelError, match=r'Shift node "shift".*ZeroDivisionError') as caught:
        sx.InferenceSession(MODEL, options_with(lambda x, by: 1 / 0)).run(None, {"x": X})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(KeyboardInterrupt):
        sx.InferenceSession(MODEL, options_with(interrupted)).run(None, {"x": X})
