"""`sardonyx run`, `bench` and `inspect`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx as sx
from samples import EXAMPLES, dense, identity, normal, parse, saved, slow

INSTALLED = Path(sys.executable).with_name("sardonyx")
SCORES = {"x": ("f", ["batch", 4])}


def values(outcome):
    return {output["name"]: np.array(output["values"]) for output in outcome.json["outputs"]}


def test_the_installed_command_reads_the_example_digit():
    arguments = ["run", "digits.onnx", "seven.png", "--top", "3", "--labels", "digits.txt"]
    done = subprocess.run([INSTALLED, *arguments], cwd=EXAMPLES, capture_output=True, text=True, check=True)
    heading, _, best, *others = done.stdout.splitlines()
    assert (heading, best.split()[:2], len(others)) == ("probabilities  float32[1, 10]", ["7", "seven"], 2)
    assert done.stderr == "note: seven.png: resized from 96x96 to 8x8\n"


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [INSTALLED, "inspect", EXAMPLES / "digits.onnx"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    "line",
    [
        "",
        "run",
        "walk model.onnx",
        "run model.onnx --dim batch",
        "run model.onnx --top 0",
        "run model.onnx --timeout 0",
        "run model.onnx --normalize 1:0",
        "verify . --rtol nan",
        "verify . --decimal 4 --atol 1",
    ],
)
def test_wrong_usage_exits_with_2(command, line):
    outcome = command(*line.split(), status=2)
    assert outcome.err
    assert not outcome.out


def test_help_and_version_are_results(command):
    assert command("--version").out == f"sardonyx {sx.__version__}\n"
    assert "--fetch <NAME>" in command("run", "--help").out


def test_errors_go_to_standard_error(command):
    outcome = command("run", saved(dense()[0]), status=1)
    assert not outcome.out
    assert outcome.err == (
        'error: the model\'s input "x" is missing\n'
        "  its inputs: x float32[batch, 4]\n"
        "  hint: give each input as FILE, NAME=FILE or NAME=JSON, or add --random\n"
    )
    assert 'did you mean "x"?' in command("run", "model.onnx", "X=[1, 2, 3, 4]", status=1).err
    assert "cannot read absent.npy" in command("run", "model.onnx", "absent.npy", status=1).err


def test_outputs_are_summarised(command):
    model = saved(identity(x=("f", ["n"]), s=(object, []), z=("F", [1])))
    np.savez("in.npz", x=np.float32([np.nan, *range(11)]), s="a\x1bb", z=np.complex64([1 - 2j]))
    assert command("run", model, "in.npz").out.splitlines() == [
        "x_out  float32[12]",
        "  NaN, 0, 1, 2, 3, 4, 5, 6, 7, 8, ...",
        "  min 0, max 10, mean 5, and 1 NaN",
        "s_out  string[]",
        '  "a\\u001bb"',
        "z_out  complex64[1]",
        "  1-2i",
    ]


def test_any_value_can_be_fetched(command):
    (model, w), x = dense(), normal(2, 4)
    outcome = command("run", saved(model), f"x={x.tolist()}", "--fetch", "product", "--fetch", "y", "--json")
    assert list(values(outcome)) == ["product", "y"]
    np.testing.assert_allclose(values(outcome)["product"], x @ w, atol=1e-6)
    assert 'no value named "sum"' in command("run", "model.onnx", "--random", "--fetch", "sum", status=1).err


def test_random_inputs_are_seeded_and_sized(command):
    model = saved(identity(ids=("q", ["batch", "time"]), mask=("i", ["batch", "time"]), x=("f", ["n", None])))
    arguments = "run", model, "ids=[[5, 6, 7, 8, 9, 5, 6, 7]]", "--random", "--dim", "n=20000", "--json"
    got = values(command(*arguments))
    assert (got["mask_out"].shape, got["x_out"].shape) == ((1, 8), (20000, 1))
    assert set(got["mask_out"].flat) == {0, 1}
    np.testing.assert_allclose([got["x_out"].mean(), got["x_out"].std()], [0, 1], atol=0.03)
    assert command(*arguments).out == command(*arguments).out != command(*arguments, "--seed", 1).out
    assert 'did you mean "batch"?' in command("run", model, "--random", "--dim", "Batch=2", status=1).err
    assert "too large" in command("run", model, "--random", "--dim", f"n={2**62}", status=1).err


LABELS = {
    "lines.txt": "\ufeffant\r\nbee\r\ncat\r\ndog\r\n\r\n",
    "sheet.csv": 'ant\n"bee"\ncat\ndog\n',
    "list.json": json.dumps(["ant", "bee", "cat", "dog"]),
    "config.json": json.dumps({"id2label": {"3": "dog", "0": "ant", "1": "bee", "2": "cat"}}),
}


@pytest.mark.parametrize("name", LABELS)
def test_the_best_classes_of_each_row_are_named(command, name):
    Path(name).write_bytes(LABELS[name].encode())
    arguments = "x=[[1, 4, 2, 3], [9, 0, 9.5, -1]]", "--top", 2, "--labels", name, "--json"
    rows = command("run", saved(identity(**SCORES)), *arguments).json["top"]["rows"]
    assert [[(c["index"], c["label"], c["score"]) for c in row] for row in rows] == [
        [(1, "bee", 4), (3, "dog", 3)],
        [(2, "cat", 9.5), (0, "ant", 9)],
    ]


def test_labels_are_read_in_the_encoding_that_is_named(command):
    Path("labels.txt").write_bytes("ant\nbee\ncat\nKäfer\n".encode("cp1252"))
    arguments = "run", saved(identity(**SCORES)), "x=[0, 0, 0, 1]", "--labels", "labels.txt"
    assert "line 4 is not UTF-8" in command(*arguments, status=1).err
    assert "Käfer" in command(*arguments, "--encoding", "windows-1252").out


def test_logits_are_shown_with_their_softmax(command):
    outcome = command("run", saved(identity(**SCORES)), f"x=[0, {np.log(7)}, 0, 0]", "--top", 1)
    assert outcome.out.splitlines()[1:] == ["  class  score  softmax", "      1  1.946    70.0%"]


def test_labels_must_be_as_many_as_the_classes(command):
    Path("labels.txt").write_text("background\nant\nbee\ncat\ndog\n")
    outcome = command("run", saved(identity(**SCORES)), "--random", "--labels", "labels.txt", status=1)
    assert "there are 5 labels, but the output has 4 classes" in outcome.err


@pytest.mark.parametrize("job", [["run", "--random"], ["bench"]])
def test_a_run_stops_at_its_time_limit(command, job):
    assert "time limit" in command(*job, saved(slow()), "--dim", "n=512", "--timeout", 0.01, status=1).err


def test_bench_counts_the_work_of_each_kernel(command):
    arguments = "bench", saved(dense()[0]), "--dim", "batch=1000", "--runs", 3, "--threads", 1, "--profile"
    report = command(*arguments, "--json").json
    assert (report["runs"], report["threads"], report["inputs"][0]["shape"]) == (3, 1, [1000, 4])
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    kernels = report["profile"]["kernels"]
    flops = sum(1e6 * kernel["ms"] * (kernel["gflops_per_second"] or 0) for kernel in kernels)
    assert flops == pytest.approx(2 * 1000 * 4 * 3)
    assert "GFLOP/s  GB/s" in command(*arguments).out


def test_inspect_agrees_with_the_onnx_package(command):
    model = onnx.load(EXAMPLES / "digits.onnx")
    report = command("inspect", EXAMPLES / "digits.onnx", "--nodes", "--json").json
    assert report["opsets"] == {"ai.onnx": 17}
    assert report["producer"]["name"] == model.producer_name
    assert report["parameters"] == sum(np.prod(tensor.dims) for tensor in model.graph.initializer)
    assert report["operators"] == {"Gemm": 2, "Flatten": 1, "Relu": 1, "Softmax": 1, "Sub": 1}
    assert report["inputs"][0]["shape"] == ["batch", 1, 8, 8]
    shapes = {value["name"]: value["shape"] for node in report["nodes"] for value in node["outputs"]}
    for value in onnx.shape_inference.infer_shapes(model).graph.value_info:
        assert shapes[value.name] == [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]


def test_parameters_are_counted_wherever_they_are_kept(command):
    graph = """g (bool c) => (float[?] y) <float[2] w = {1, 2}> { y = If(c) <
        then_branch = a () => (float[?] t) <float[3] v = {1, 2, 3}> { t = Identity(v) },
        else_branch = b () => (float[?] e) {
            k = Constant<value = float[4] {1, 2, 3, 4}>()  axes = Constant<value = int64[2] {0, 1}>()
            e = Identity(k) }> }"""
    assert command("inspect", saved(parse(graph)), "--json").json["parameters"] == 2 + 3 + 4


def test_inspect_shows_a_model_that_cannot_run(command):
    graph = "g (float[n, 2] x) => (float[] y) { a = Concat<axis = 0>(x, x)  y = acme.Odd(a, , undefined) }"
    lines = command("inspect", saved(parse(graph, '"" : 13, "acme" : 1')), "--nodes").out.splitlines()
    lines = [" ".join(line.split()) for line in lines]
    assert {"opsets ai.onnx 13, acme 1", "x float32[n, 2]", "acme:Odd 1"} < set(lines)
    assert lines[-3] == "a float32[2*n, 2] = Concat<axis=0>(x, x)"
    assert lines[-2].endswith("= acme:Odd(a, _, undefined)")
