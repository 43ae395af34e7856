"""Every conformance case of the onnx package."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node

import sardonyx
from operators.harness import is_float, open_session, wide

ROUNDED_SUM = "its nodes take the logarithm of a sum that rounds to 1 in their type"

# The cases that expect what an engine should not give. Each fails the tests if it starts to pass.
EXCEPTIONS = {
    "test_bernoulli.*": "it holds random draws that no seed in the model leads to",
    "test_logsoftmax_small_log_probability_float(32|64).*_expanded(_ver18)?": ROUNDED_SUM,
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what lies past the padding as padding, which PyTorch and ONNX Runtime do not"
    ),
    "test_dft_inverse(_opset19)?": "it expects NumPy's rounding error of 1.9e-7 where the exact result is 0",
}

# These fail only as written: the optimiser keeps float16 wide between nodes.
PLAIN_EXCEPTIONS = {
    "test_logsoftmax_small_log_probability_float16.*_expanded(_ver18)?": ROUNDED_SUM,
    "test_attention_4d_causal_fp16_expanded": "rounding after each node leaves two results 0.12% off",
}


def as_parameter(case, optimised):
    exceptions = EXCEPTIONS if optimised else EXCEPTIONS | PLAIN_EXCEPTIONS
    reasons = [reason for pattern, reason in exceptions.items() if re.fullmatch(pattern, case.name)]
    marks = [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True) for reason in reasons]
    return pytest.param(case, optimised, id=case.name if optimised else f"{case.name}-plain", marks=marks)


with warnings.catch_warnings(action="ignore"):
    ALL_CASES = node.collect_testcases(None)


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_value(item) for item in value]
    return None if value is None else np.asarray(value)


def assert_matches(got, expected, case):
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_matches(*pair, case)
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if is_float(expected.dtype):
            # As in the standard's own runner, which allows bfloat16 two steps.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(wide(got), wide(expected), rtol, case.atol)
        else:
            assert got.tolist() == expected.tolist()


def assert_passes(model, case, optimised=True):
    session = open_session(model, optimised)
    names = [value.name for value in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        feed = dict(zip(names, map(as_value, inputs), strict=True))
        assert_matches(session.run(None, feed), as_value(list(outputs)), case)


def rewrite_all(rewrite):
    """Holds what a function makes of each case to the standard's checker and to the case's own values.

    Returns the share of the cases that the function did not refuse.
    """
    cases = [case for case in ALL_CASES if not any(re.fullmatch(name, case.name) for name in EXCEPTIONS)]
    refused, failures = 0, []
    for case in cases:
        try:
            model = rewrite(sardonyx.load(case.model))
        except sardonyx.UnsupportedError:
            refused += 1
            continue
        try:
            onnx.checker.check_model(model.SerializeToString(), full_check=True)
            assert_passes(model, case)
        except Exception as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)
    return 1 - refused / len(cases)


@pytest.mark.parametrize(
    ("case", "optimised"),
    [as_parameter(case, optimised) for case in ALL_CASES for optimised in (True, False)],
)
def test_case(case, optimised, monkeypatch):
    # Unseeded, Bernoulli's draws would now and then be those that a case holds.
    monkeypatch.setattr("sardonyx._environment.seed", 0)
    assert_passes(case.model, case, optimised)


def test_every_exception_names_a_case():
    for pattern in EXCEPTIONS | PLAIN_EXCEPTIONS:
        assert any(re.fullmatch(pattern, case.name) for case in ALL_CASES), pattern
