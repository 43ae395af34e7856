"""Judging a model that sardonyx wrote with tools that are not sardonyx."""

import numpy as np
import onnx

import sardonyx as sx
from operators.harness import open_onnxruntime


def as_proto(model):
    return model.to_proto() if isinstance(model, sx.Model) else model


def run_outside(model, feed):
    """The outputs by name, from ONNX Runtime, of a model that the standard's checker passes."""
    proto = as_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    session = open_onnxruntime(proto)
    given = {value.name for value in [*session.get_inputs(), *session.get_overridable_initializers()]}
    outputs = session.run(None, {name: value for name, value in feed.items() if name in given})
    return dict(zip([output.name for output in session.get_outputs()], outputs, strict=True))


def assert_gives(model, feed, expected, tolerance=1e-5):
    """Both ONNX Runtime and sardonyx give these outputs, in this order."""
    for got in run_outside(model, feed), model.run(feed):
        assert list(got) == list(expected)
        for name, wanted in expected.items():
            if np.asarray(wanted).dtype.kind == "f":
                limit = tolerance * (1 + np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(initial=0))
                np.testing.assert_allclose(got[name], wanted, rtol=0, atol=limit, strict=True, err_msg=name)
            else:
                np.testing.assert_array_equal(got[name], wanted, strict=True, err_msg=name)


def assert_computes_the_same(model, original, feed, tolerance=1e-5):
    assert_gives(model, feed, run_outside(original, feed), tolerance)


def assert_same_bits(got, expected):
    """Even in the sign of a zero, though not in that of a NaN."""
    np.testing.assert_array_equal(got, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[expected == 0]))


def operators(model):
    return [node.op_type for node in model.graph.all_nodes()]


def interface(model):
    return [(port.name, port.shape) for port in [*model.inputs, *model.outputs]]
