"""Models that others made, against ONNX Runtime and their own stored outputs."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from skl2onnx import to_onnx
from sklearn.datasets import load_digits, load_wine
from sklearn.ensemble import RandomForestClassifier

import sardonyx as sx
from judges import assert_computes_the_same
from samples import EXAMPLES, normal

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
LIGHT_NAMES = (
    "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512"
)


def reference(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def test_minilm_agrees_with_onnxruntime_on_any_number_of_threads():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    theirs, ours = reference(path), sx.InferenceSession(path)
    serial = sx.InferenceSession(path, sx.SessionOptions(intra_op_num_threads=1))
    for batch, length in [(1, 128), (3, 17), (1, 1)]:
        ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
        mask = np.ones_like(ids)
        mask[1:, length // 2 :] = 0
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        [got], [expected] = ours.run(None, feed), theirs.run(None, feed)
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4, strict=True)
        np.testing.assert_array_equal(got, serial.run(None, feed)[0])


@pytest.mark.parametrize("name", LIGHT_NAMES.split())
def test_the_light_models_give_their_stored_outputs(name):
    session = sx.InferenceSession(LIGHT / f"light_{name}.onnx")
    [port] = session.get_inputs()
    count = np.prod(port.shape)
    # The input and tolerances of the onnx package's own runner.
    [got] = session.run(None, {port.name: (np.arange(count).reshape(port.shape) / count).astype(np.float32)})
    expected = numpy_helper.to_array(onnx.load_tensor(LIGHT / f"light_{name}_output_0.pb"))
    np.testing.assert_allclose(
        got, expected, rtol=2e-3 if name == "densenet121" else 1e-3, atol=1e-7, strict=True
    )


@pytest.mark.parametrize("name", LIGHT_NAMES.split())
def test_the_light_models_agree_with_onnxruntime_before_their_softmax(name):
    """Their weights are constants, so every class ties, and a softmax hides whatever came before it."""
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    last = model.graph.node[-1]
    inner = last.input[0] if last.op_type == "Softmax" else last.output[0]
    ours = sx.InferenceSession(model, outputs=[inner])
    model.graph.output.add(name=inner)
    feed = {port.name: normal(*port.shape) for port in ours.get_inputs()}
    [expected] = reference(model.SerializeToString()).run([inner], feed)
    np.testing.assert_allclose(ours.run(None, feed)[0], expected, rtol=1e-3, strict=True)


def test_a_forest_agrees_with_scikit_learn():
    rows, labels = load_wine(return_X_y=True)
    rows, names = rows.astype(np.float32), np.array(["barolo", "grignolino", "barbera"])[labels]
    forest = RandomForestClassifier(15, max_depth=3, random_state=0).fit(rows, names)
    got, maps = sx.InferenceSession(to_onnx(forest, rows[:1])).run(None, {"X": rows})
    assert got.tolist() == forest.predict(rows).tolist()
    shares = [[row[name] for name in forest.classes_] for row in maps]
    np.testing.assert_allclose(shares, forest.predict_proba(rows), atol=1e-6)


def test_the_example_model_reads_digits():
    digits = load_digits()
    images = (1 - digits.images[:, None] / 16).astype(np.float32)
    probabilities = sx.load(EXAMPLES / "digits.onnx").run({"image": images})["probabilities"]
    assert np.mean(probabilities.argmax(1) == digits.target) > 0.98


@pytest.mark.parametrize("name", LIGHT_NAMES.split())
def test_the_light_models_have_inferred_shapes_and_can_be_simplified_and_converted(name):
    """They are of IR version 3 and opset 9."""
    model = sx.load(LIGHT / f"light_{name}.onnx")
    assert all(value.shape is not None for value in model.values.values())
    for new in model.simplify(), model.convert(21), model.convert(8):
        onnx.checker.check_model(new.SerializeToString(), full_check=True)
        assert (new.inputs, new.outputs) == (model.inputs, model.outputs)


def test_minilm_in_another_opset_and_simplified():
    model = sx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    ids = np.random.default_rng(0).integers(1000, 20000, (2, 9))
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    new = model.convert(21).simplify()
    assert len(new.nodes) < 0.6 * len(model.nodes)
    assert_computes_the_same(new, model, feed, 1e-4)
