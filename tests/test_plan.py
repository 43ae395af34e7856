"""Seeing what the optimiser did."""

import onnx


def saved(body):
    header = '<ir_version: 10, opset_import: ["": 21]> g (float[n, 4, 4] x) => (float[n, 4, 4] y)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), "model.onnx")
    return "model.onnx"


def test_inspect_shows_the_fused_steps(command):
    path = saved("s = Sigmoid(x) y = Mul(x, s)")
    [step] = command("inspect", path, "--plan", "--json").json["plan"]
    assert (step["kernel"], step["inputs"], step["outputs"]) == ("Silu", ["x"], ["%0 float32[n, 4, 4]"])
    assert "Silu(x)" in command("inspect", path, "--plan").out
    assert "plan" not in command("inspect", path, "--json").json


def test_the_log_shows_what_each_pass_did(command):
    path = saved("s = Sigmoid(x) y = Mul(x, s)")
    assert "activation_fusion: Mul -1, Sigmoid -1, Silu +1" in command("inspect", path, "--plan", "-v").err
    assert command("inspect", path, "--plan").err == ""


def test_the_log_says_why_a_fusion_did_not_fire(command):
    path = saved("s = MatMul(x, x) p = Softmax(s) o = MatMul(p, x) y = Add(o, p)")
    assert "not fused: the Softmax's output has another user" in command("inspect", path, "--plan", "-vv").err
