"""The quantiser's data, its report, its bound on the error, and `diff --rank`."""

import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import sardonyx as sx
from samples import parse, saved

from .networks import errors, language_model, pictures, quantized, residual_network, rows, sentences, weights


def dense():
    return parse("g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }", w=weights(64, 64))


def with_sensitive_layer():
    """The layer `cancels` leaves a small difference of large numbers."""
    graph = """g (float[n, 64] x) => (float[n, 64] y) {
        a = MatMul(x, w1)  [cancels] b = MatMul(a, w2)  c = Sub(b, a)
        d = MatMul(c, w3)  y = MatMul(d, w4) }"""
    w1, w3, w4 = (weights(64, 64, seed=seed) for seed in range(3))
    return parse(graph, w1=w1, w2=np.eye(64, dtype="f4") + weights(64, 64, seed=5) / 100, w3=w3, w4=w4)


def test_by_default_a_layer_that_would_ruin_the_model_stays_float():
    model = with_sensitive_layer()
    result, report = quantized(model, rows(24, 64))
    assert report.float_layers == ['MatMul node "cancels"']
    assert "left in float" in str(report)
    assert max(errors(model, result, rows(8, 64, seed=1))) < 0.05


def test_a_bound_leaves_more_layers_in_float():
    model, fresh = with_sensitive_layer(), rows(8, 64, seed=1)
    bound = 0.8 * quantized(model, rows(48, 64))[1].measurement.error
    result, report = quantized(model, rows(48, 64), max_error=bound)
    assert len(report.float_layers) in (2, 3)
    assert max(errors(model, result, fresh)) <= bound


def test_a_bound_that_cannot_hold_writes_nothing(command):
    np.save("x.npy", weights(40, 64))
    refusal = command(
        "quantize", saved(dense()), "x.npy", "--max-error", 1e-6, "-o", "out.onnx", status=1
    ).err
    assert "no layer can be int8 with an error of at most 0.000001" in refusal
    assert (
        "needs data" in command("quantize", "model.onnx", "--max-error", 0.1, "-o", "out.onnx", status=1).err
    )
    assert not Path("out.onnx").exists()


def test_a_label_is_measured_by_the_scores_that_it_is_chosen_from():
    graph = "g (float[n, 64] x) => (int64[n, 1] y) { scores = MatMul(x, w)  y = ArgMax <axis = 1> (scores) }"
    measurement = quantized(parse(graph, w=weights(64, 64)), rows(24, 64))[1].measurement
    assert measurement.output == "scores"
    assert 0 < measurement.error < 0.05
    assert measurement.same_best_class > 0.8


def test_a_generator_is_read_once_and_not_kept():
    alive, most = weakref.WeakValueDictionary(), []

    def stream():
        for seed in range(200):
            alive[seed] = x = weights(2, 64, seed=seed)
            most.append(len(alive))
            yield {"x": x}

    report = quantized(dense(), stream())[1]
    assert (report.calibration_samples, report.measurement.samples) == (400 - 16, 16)
    assert max(most) <= 3


@pytest.mark.parametrize(
    ("batch", "count", "samples"), [("n", 30, 30), ("n", 960, 48), (1, 30, 30), (4, 30, 8)]
)
def test_a_batch_is_cut_into_samples(batch, count, samples):
    model = parse(
        f"g (float[{batch}, 64] x) => (float[{batch}, 64] y) {{ y = MatMul(x, w) }}", w=weights(64, 64)
    )
    report = quantized(model, weights(count, 64))[1]
    assert report.calibration_samples + report.measurement.samples == samples


def test_a_sequence_is_not_cut():
    graph = "g (float[t, 1, 8] x) => (float[t, 1, 1, 8] y) { y = RNN <hidden_size = 8> (x, w, w) }"
    report = quantized(parse(graph, w=weights(1, 8, 8) * 2), {"x": weights(30, 1, 8)})[1]
    assert (report.calibration_samples, report.measurement.on) == (1, "calibration")


def test_differences_along_time_are_not_cut():
    graph = """g (float[t, 64] x) => (float[u, 64] y) <int64[1] a = {1}, int64[1] b = {99}, int64[1] c = {0},
        int64[1] d = {-1}> { h = MatMul(x, w)  p = Slice(h, a, b)  q = Slice(h, c, d)  y = Sub(p, q) }"""
    drifting = [{"x": weights(1, 64, seed=seed) + weights(20, 64, seed=seed) / 200} for seed in range(12)]
    with pytest.raises(sx.Error, match="no layer can be"):
        quantized(parse(graph, w=weights(64, 64)), drifting, max_error=0.01)


@pytest.mark.parametrize("mask", [-1e4, -1e9, -np.inf])
def test_a_mask_does_not_hide_the_error(mask):
    graph = "g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w)  y = Add(h, mask) }"
    model = parse(graph, w=weights(64, 64), mask=np.float32([mask] + [0] * 63))
    plain, masked = (quantized(each, rows(12, 64), "int4")[1].measurement.error for each in (dense(), model))
    assert masked == pytest.approx(plain, rel=0.1)


def test_a_bound_holds_on_the_calibrations_samples_too():
    samples = rows(18, 64)
    # No row of these is held out.
    for faint in 2, 5, 8:
        samples[faint]["x"] /= 20
    bound = 2 * quantized(dense(), samples)[1].measurement.error
    with pytest.raises(sx.Error, match="no layer can be"):
        quantized(dense(), samples, max_error=bound)
    with pytest.raises(sx.InputError, match="at least 6 samples, and not 4"):
        quantized(dense(), rows(1, 64), max_error=0.5)


@pytest.mark.parametrize(
    ("inputs", "w", "message"),
    [
        ("float[n, 64] x, float[64, 64] w", weights(64, 64), "also an input"),
        ("float[n, 64] x", weights(64, 64) * np.float32(1e9), "do not fit the new type"),
        ("double[n, 64] x", weights(64, 64).astype("f8"), "float64 already"),
    ],
)
def test_a_model_without_layers_is_told_why(inputs, w, message):
    with pytest.raises(sx.Error, match=message):
        quantized(parse(f"g ({inputs}) => (y) {{ y = MatMul(x, w) }}", w=w), to="float16")


def spoiled(at, value):
    samples = rows(4, 64)
    samples[at]["x"][2, 5] = value
    return samples


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (spoiled(1, np.nan), 'sample 1: input "x" has a NaN, in row 2'),
        (spoiled(3, np.inf), 'sample 3: input "x" has an infinity, in row 2'),
        ([], "no samples"),
        (iter([]), "no samples"),
        ({"x": np.zeros((0, 64), "f4")}, "sample 0: it has no rows"),
        (rows(1, 64) + rows(1, 63), 'sample 1: .*"x".*63'),
        ([{"z": weights(1, 64)}], 'sample 0: .*"z"'),
        ([3], "sample 0 is a int, and not a dict"),
        ("x.npy", "not a str"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(sx.InputError, match=message):
        quantized(dense(), data)


def test_bad_choices_are_named():
    with pytest.raises(sx.InputError, match="int8, int4, float16 or bfloat16"):
        quantized(dense(), to="int3")
    with pytest.raises(sx.InputError, match="cannot be -1"):
        quantized(dense(), rows(2, 64), max_error=-1)
    with pytest.raises(sx.Error, match="no layer to quantise"):
        quantized(parse("g (float[n] x) => (float[n] y) { y = Abs(x) }"))


def test_the_command_takes_a_folder_of_pictures(command):
    for number, sample in enumerate(pictures(12)):
        path = Path("photos", "ab"[number % 2], f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((sample["x"][0].transpose(1, 2, 0) * 50 + 128).clip(0, 255).astype("u1")).save(path)
    Path("photos/labels.txt").write_text("a\nb\n")
    Path("photos/._0.png").write_bytes(b"\0")
    arguments = "quantize", saved(residual_network()), "photos", "--normalize", "imagenet", "-o", "small.onnx"
    report = command(*arguments, "--json").json
    assert (report["calibration_samples"], report["measurement"]["samples"], report["layers"]) == (10, 2, 5)
    assert max(errors(residual_network(), onnx.load("small.onnx"), pictures(2))) < 0.1
    assert all(word in command(*arguments).out for word in ["size", "error", "best class", "speed"])
    Path("empty").mkdir()
    assert "no samples" in command("quantize", "model.onnx", "empty", "-o", "small.onnx", status=1).err


def test_the_command_fills_the_inputs_in_turn(command):
    graph = """g (float[1, 64] a, float[1, 64] b, float k) => (float[1, 64] y) {
        c = Sub(a, b)  d = Mul(c, k)  y = MatMul(d, w) }"""
    files = [f"{number}.npy" for number in range(7)]
    for seed, file in enumerate(files):
        np.save(file, weights(1, 64, seed=seed))
    model = saved(parse(graph, w=weights(64, 64)))
    assert (
        command("quantize", model, "k=2", *files[:6], "-o", "q.onnx", "--json").json["calibration_samples"]
        == 2
    )
    assert "6.npy" in command("quantize", model, "k=2", *files, "-o", "q.onnx", status=1).err


def test_rank_finds_the_changed_layer_and_not_those_after_it(command):
    model, [sample] = language_model(), sentences(1)
    w1 = sx.load(model).weights["w1"]
    changed = sx.load(model).with_weights({"w1": w1 * np.float32(1.25)})
    ranking = sx.load(model).diff(changed, sample, rank=True).run.ranking
    assert (ranking[0].name, ranking[0].node) == ("a", "MatMul up")
    assert ranking[0].added == pytest.approx(0.25, rel=1e-3)
    assert all(layer.added < 1e-5 for layer in ranking[1:])
    changed.save("changed.onnx")
    assert "a (MatMul up)" in command("diff", saved(model), "changed.onnx", "--rank", status=1).out
    assert command("diff", "model.onnx", "model.onnx", "--rank", "--json").json["run"]["ranking"] == []


@pytest.mark.parametrize("to", ["int8", "int4", "float16"])
def test_rank_sees_through_quantisation(to):
    model = sx.load(residual_network()).simplify()
    ranking = model.diff(quantized(model, pictures(12), to)[0], pictures(1)[0], rank=True).run.ranking
    assert {"y", "e" if to == "int8" else "d"} <= {layer.name for layer in ranking}
    assert 0 < max(layer.added for layer in ranking) < 0.2
