"""Training, against Optax and scikit-learn."""

import runpy
import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
import safetensors.numpy
from sklearn.datasets import load_iris

import sardonyx as sx
from operators.harness import open_onnxruntime
from samples import EXAMPLES, normal, parse, saved, written

ROWS, LABELS = load_iris(return_X_y=True)
KEPT = Path(__file__).parents[1] / "kept"


def network(opset=21, end="y = Softmax(scores)"):
    graph = f"""g (float[batch, 4] x) => (float[batch, 3] y) {{
        a = Gemm(x, w1, b1)  h = Tanh(a)  p = MatMul(h, w2)  scores = Add(p, b2)  {end} }}"""
    return parse(graph, f'"" : {opset}', w1=normal(4, 8) / 9, b1=normal(8), w2=normal(8, 3), b2=normal(3))


def weights_of(model):
    return {name: np.asarray(model.weights[name]) for name in model.weights}


def assert_same_weights(model, other):
    np.testing.assert_equal(weights_of(model), weights_of(other))


@pytest.mark.parametrize("loss", ["cross_entropy", "mse", "h"])
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_steps_match_optax(optimizer, loss):
    targets = LABELS if loss == "cross_entropy" else np.eye(3, dtype="f4")[LABELS]
    batches = [
        (ROWS[start::5].astype("f4"), targets[start::5])[: 1 if loss == "h" else 2] for start in range(5)
    ]

    def objective(weights, x, target=None):
        h = jax.numpy.tanh(x @ weights["w1"] + weights["b1"])
        scores = h @ weights["w2"] + weights["b2"]
        if loss == "cross_entropy":
            return optax.softmax_cross_entropy_with_integer_labels(scores, target).mean()
        return h.mean() if loss == "h" else ((jax.nn.softmax(scores) - target) ** 2).mean()

    decayed = optax.chain(optax.add_decayed_weights(0.1), optax.sgd(0.01, 0.9))
    rule = optax.adamw(0.01, weight_decay=0.1) if optimizer == "adamw" else decayed
    first = weights = weights_of(sx.load(network()))
    state, step = (
        rule.init(weights),
        jax.jit(
            lambda weights, state, batch: rule.update(jax.grad(objective)(weights, *batch), state, weights)
        ),
    )
    for batch in batches * 2:
        updates, state = step(weights, state, batch)
        weights = optax.apply_updates(weights, updates)
    # What the loss does not depend on does not decay either.
    weights |= {name: first[name] for name in ("w2", "b2") if loss == "h"}

    options = {"optimizer": optimizer, "learning_rate": 0.01, "weight_decay": 0.1, "epochs": 2}
    for name, got in weights_of(sx.train(network(), batches, loss=loss, **options)).items():
        np.testing.assert_allclose(got, weights[name], 1e-4, 1e-5, err_msg=name)


def test_the_result_has_the_interface_of_the_original_and_runs_in_onnxruntime():
    epochs, source = [], sx.load(network(opset=11))
    options = {"epochs": 40, "learning_rate": 0.02, "validation": 0.2, "on_epoch": epochs.append}
    trained = sx.train(source, (ROWS, LABELS), loss="cross_entropy", **options)
    assert (trained.inputs, trained.outputs, trained.opsets) == (source.inputs, source.outputs, {"": 11})
    [scores] = open_onnxruntime(trained.to_proto()).run(None, {"x": ROWS.astype("f4")})
    assert (scores.argmax(1) == LABELS).mean() > 0.93
    assert [epoch.number for epoch in epochs] == list(range(1, 41))
    assert epochs[-1].validation_accuracy > 0.85
    assert epochs[-1].validation_loss < epochs[0].validation_loss


def test_only_the_chosen_weights_change():
    before = weights_of(sx.load(network()))
    after = weights_of(sx.train(network(), (ROWS, LABELS), loss="cross_entropy", train=["?2", "b*"]))
    assert [name for name in before if (before[name] == after[name]).all()] == ["w1"]


def test_a_new_head_is_trained_alone():
    trained = sx.train(network(), (ROWS, LABELS % 2), loss="cross_entropy", head=2, epochs=2)
    assert trained.outputs[0].shape == ("batch", 2)
    weights = weights_of(trained)
    assert {name: array.shape for name, array in weights.items()} == {
        "w1": (4, 8),
        "b1": (8,),
        "head.weight": (8, 2),
        "head.bias": (2,),
    }
    np.testing.assert_array_equal(weights["w1"], normal(4, 8) / 9)
    assert weights["head.bias"].all()


def test_files_give_what_their_arrays_do(command):
    np.savez("named.npz", labels=LABELS, x=ROWS)
    np.savez("unnamed.npz", ROWS, LABELS)
    np.savetxt("last.csv", np.column_stack([ROWS, LABELS]), "%g", ",")
    np.savetxt("headed.csv", np.column_stack([LABELS, ROWS]), "%g", ";", header="Label;a;b;c;d", comments="")
    np.savetxt("chosen.csv", np.column_stack([LABELS, ROWS]), "%g", ",", header="kind,a,b,y,d", comments="")
    expected = sx.train(network(), {"x": ROWS, "y": LABELS}, loss="cross_entropy", epochs=2, seed=3)
    for data in (
        ["named.npz"],
        ["unnamed.npz"],
        ["last.csv"],
        ["headed.csv"],
        ["chosen.csv", "--target", "kind"],
    ):
        options = "--loss", "cross_entropy", "--epochs", 2, "--seed", 3, "--json", "-o", "out.onnx"
        assert len(command("train", saved(network()), *data, *options).json["epochs"]) == 2
        assert_same_weights(sx.load("out.onnx"), expected)
    other = sx.train(network(), (ROWS, LABELS), loss="cross_entropy", epochs=2, seed=4)
    assert (weights_of(other)["w1"] != weights_of(expected)["w1"]).any()


LINE = "g (float[n, 2] points) => (float[n, 1] out) { out = MatMul(points, w) }"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,target\n1,2,3\n", 'may be "y" or "target"'),
        ("x,y,z\n1,2,3\n", 'may be "y" or "z"'),
        ("class_id,height,width\n1,2,3\n", 'may be "class_id" or "width"'),
        ("class,a,label\n1,2,3\n", "--target"),
        ("a,b,target\n1,2,3\n\n4,5,\n", 'row 4, column 3: the value for "target" is missing'),
        ("0,1,2\n3,4,5\n", "--header"),
    ],
)
def test_a_table_whose_target_is_unclear_is_refused(command, text, message):
    model, data = saved(parse(LINE, w=np.zeros((2, 1), "f"))), written("data.csv", text)
    assert message in command("train", model, data, "--loss", "mse", "-o", "out.onnx", status=1).err


def test_arrays_without_an_order_need_names(tmp_path):
    safetensors.numpy.save_file({"noisy": ROWS, "clean": ROWS}, path := tmp_path / "data.safetensors")
    with pytest.raises(sx.InputError, match="keeps no order"):
        sx.train(network(), path, loss="mse")


def test_columns_that_name_inputs_are_never_the_target(tmp_path):
    graph = "g (float[n, 1] x, float[n, 1] y) => (float[n, 1] out) { s = Add(x, y) out = Mul(s, w) }"
    model, options = (
        parse(graph, w=np.zeros(1, "f")),
        {"loss": "mse", "optimizer": "sgd", "learning_rate": 1e-7},
    )
    path = written(tmp_path / "data.csv", "größe;x;y\n1.000;1;2\n".encode("cp1252"))
    trained = sx.train(
        model, path, delimiter=";", decimal_mark=",", header=True, encoding="cp1252", **options
    )
    np.testing.assert_allclose(trained.weights["w"], [1e-7 * 2 * 1000 * 3], rtol=1e-5)


def test_the_last_good_weights_replace_nothing_and_stay_private(command):
    Path(model := saved(parse(LINE, w=np.ones((2, 1), "f")), "out.last-good.onnx")).chmod(0o600)
    before, data = Path(model).read_bytes(), written("data.csv", "a,b,c\n1e30,1e30,1\n")
    outcome = command("train", model, data, "--loss", "mse", "-o", "out.onnx", status=1)
    assert "out.last-good.1.onnx" in outcome.err
    assert (Path(model).read_bytes(), Path("out.last-good.1.onnx").stat().st_mode & 0o777) == (before, 0o600)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_resumed_run_equals_a_whole_one(tmp_path, optimizer):
    model = network(end="on = Constant <value = bool {1}> ()  y = Dropout(scores, , on)")
    options = {"loss": "cross_entropy", "optimizer": optimizer, "epochs": 4, "validation": 0.1}
    whole, options["checkpoint"] = sx.train(model, (ROWS, LABELS), **options), tmp_path / "state.safetensors"

    def interrupt(epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sx.train(model, (ROWS, LABELS), **options, on_epoch=interrupt)
    with pytest.raises(sx.InputError, match="exists"):
        sx.train(model, (ROWS, LABELS), **options)
    for change in {"seed": 1}, {"train": ["w*"]}:
        with pytest.raises(sx.InputError, match="cannot resume"):
            sx.train(model, (ROWS, LABELS), **options, **change, resume=True)
    assert_same_weights(sx.train(model, (ROWS, LABELS), **options, resume=True), whole)


def test_a_kept_checkpoint_is_resumed(tmp_path):
    kept = shutil.copy(KEPT / "checkpoint_1.safetensors", tmp_path)
    options = {"loss": "cross_entropy", "epochs": 2}
    # With other weights, so that the result can only come from the file.
    blank = sx.load(network()).with_weights({"w1": np.zeros((4, 8), "f4")})
    resumed = weights_of(sx.train(blank, (ROWS, LABELS), **options, checkpoint=kept, resume=True))
    for name, expected in weights_of(sx.train(network(), (ROWS, LABELS), **options)).items():
        np.testing.assert_allclose(resumed[name], expected, 1e-4, 1e-5)


def test_a_loss_of_nan_keeps_the_last_good_weights(command):
    good, bad = (ROWS[:20], LABELS[:20]), (ROWS[:20] * np.nan, LABELS[:20])
    with pytest.raises(sx.TrainingError, match="NaN at step 3") as raised:
        sx.train(network(), [good, good, bad], loss="cross_entropy")
    assert_same_weights(raised.value.model, sx.train(network(), [good], loss="cross_entropy"))
    np.savez("data.npz", *bad)
    outcome = command(
        "train", saved(network()), "data.npz", "--loss", "cross_entropy", "-o", "out.onnx", status=1
    )
    assert "out.last-good.onnx" in outcome.err
    assert not Path("out.onnx").exists()
    assert_same_weights(sx.load("out.last-good.onnx"), sx.load(network()))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((ROWS, LABELS[:-1]), {}, "149 rows"),
        ((ROWS, LABELS - 1), {}, "counted from 0"),
        ((ROWS, LABELS + 1), {}, "3"),
        ((ROWS, LABELS + 0.5), {}, "no int64"),
        ((ROWS[:, :3], LABELS), {}, "shape"),
        ((ROWS,), {}, "which array"),
        ((ROWS, LABELS), {"loss": "mse"}, "shape"),
        ((ROWS, LABELS), {"loss": "entropy"}, "no value named"),
        ((ROWS, LABELS), {"train": ["w3"]}, "no weight"),
        ((ROWS,), {"loss": "h", "train": ["w2"]}, "no slope"),
        ((ROWS, LABELS), {"validation": 1}, "under 1"),
        ((ROWS, LABELS), {"learning_rate": np.nan}, "cannot be NaN"),
        (iter([(ROWS, LABELS)]), {"epochs": 2}, "epoch 2 has no batches"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises(sx.Error, match=message):
        sx.train(network(), data, **{"loss": "cross_entropy"} | options)


def test_the_saliency_example_marks_what_changes_the_score():
    example, image = runpy.run_path(str(EXAMPLES / "saliency.py")), np.abs(normal(1, 1, 8, 8)) / 3
    model = sx.load(EXAMPLES / "digits.onnx")
    steps = 0.002 * np.eye(64, dtype="f4").reshape(64, 1, 8, 8)
    up, down = (np.log(model(image + side).max(1)) for side in (steps, -steps))
    slopes = np.abs(up - down).reshape(8, 8)
    assert np.corrcoef(example["saliency"](model, image).ravel(), slopes.ravel())[0, 1] > 0.98
