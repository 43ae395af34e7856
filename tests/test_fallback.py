"""The fallback plan runs for a failed assumption, and for nothing else."""

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import sardonyx as sx
from samples import normal, parse
from test_conformance import ALL_CASES, as_value
from test_real_models import LIGHT, LIGHT_NAMES


def session_of(text, options=None):
    header = '<ir_version: 10, opset_import: ["": 21, "acme": 1]>'
    return sx.InferenceSession(onnx.parser.parse_model(header + text), options)


def test_no_conformance_case_falls_back():
    fallen = []
    for case in ALL_CASES:
        session, names = sx.InferenceSession(case.model), [value.name for value in case.model.graph.input]
        for inputs, _ in case.data_sets:
            session.run(None, dict(zip(names, map(as_value, inputs), strict=True)))
        fallen += [case.name] * sx.fallback_count(session)
    assert fallen == []


@pytest.mark.parametrize("name", LIGHT_NAMES.split())
def test_no_light_model_falls_back(name):
    session = sx.InferenceSession(LIGHT / f"light_{name}.onnx")
    session.run(None, {port.name: np.ones(port.shape, np.float32) for port in session.get_inputs()})
    assert sx.fallback_count(session) == 0


def test_minilm_does_not_fall_back():
    session = sx.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for shape in (1, 1), (3, 17):
        session.run(None, {port.name: np.ones(shape, np.int64) for port in session.get_inputs()})
    assert sx.fallback_count(session) == 0


def test_a_failing_kernel_runs_once():
    calls, options = [], sx.SessionOptions()
    options.register_custom_operator("acme", "Fail", lambda x: calls.append(x) or 1 / 0)
    session = session_of("g (float[n] x) => (float[n] y) { y = acme.Fail(x) }", options)
    with pytest.raises(sx.InvalidModelError, match="division by zero"):
        session.run(None, {"x": np.ones(2, np.float32)})
    assert (len(calls), sx.fallback_count(session)) == (1, 0)


def test_a_fallback_is_counted_and_logged_with_its_cause(capfd):
    session = session_of("g (float[n] a, float[n] b) => (float[m] y) { y = Add(a, b) }")
    feed = {"a": np.ones(1, np.float32), "b": np.ones(3, np.float32)}
    sx.set_default_logger_severity(1)
    try:
        assert session.run(None, feed)[0].tolist() == [2, 2, 2]
    finally:
        sx.set_default_logger_severity(2)
    assert 'axis 0 of "a" and axis 0 of "b" have the same name' in capfd.readouterr().err
    session.run(None, feed)
    assert (sx.fallback_count(session), capfd.readouterr().err) == (2, "")


def test_a_fallback_plan_that_ran_out_of_memory_is_built_again():
    # The optimiser cancels the two transposes, and so needs memory for a transposed copy of `w`.
    graph = """g (float[512, 512] x, float[n] a, float[n] b) => (float[512, 512] y, float[m] z) {
        t = Transpose(x)  s = Add(t, w)  y = Transpose(s)  z = Add(a, b) }"""
    w = normal(512, 512)
    session = sx.InferenceSession(parse(graph, w=w))
    feed = {"x": normal(512, 512), "a": normal(1), "b": normal(3)}
    sx.set_limits(memory=1 << 20)
    try:
        with pytest.raises(sx.OutOfMemoryError):
            session.run(None, feed)
    finally:
        sx.set_limits(memory=None)
    np.testing.assert_array_equal(session.run(None, feed)[0], feed["x"] + w.T)
