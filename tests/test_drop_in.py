"""Programs that were written for onnxruntime, run with that and with sardonyx in its place."""

import importlib.metadata
import inspect
import json
import os
import pickle
import queue
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxruntime_extensions
import pytest
from huggingface_hub import hf_hub_download
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import sardonyx
from samples import dense, identity, normal, parse, saved, slow
from sardonyx.transformers.io_binding_helper import TypeHelper

CPU = "CPUExecutionProvider"
DENSE, X = dense()[0].SerializeToString(), normal(2, 4)
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


def old_enough(model):
    model.opset_import[0].version, model.ir_version = 21, 10
    return model.SerializeToString()


@program
def classify_from_a_path(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = 1, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.execution_mode, options.execution_order = (
        ort.ExecutionMode.ORT_PARALLEL,
        ort.ExecutionOrder.DEFAULT,
    )
    options.enable_cpu_mem_arena, options.enable_mem_pattern, options.log_severity_level = False, False, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    ort.set_default_logger_severity(3)
    ort.disable_telemetry_events()
    session = ort.InferenceSession(
        Path(saved(dense()[0])), sess_options=options, providers=[CPU], provider_options=[{}]
    )
    session.disable_fallback()
    session.set_providers([(CPU, {})])
    name = session.get_inputs()[0].name
    return [
        session.run(None, {name: X}),
        session.run([], {name: X.tolist()}),
        session.run(
            output_names=["y"], input_feed={name: np.asfortranarray(X)}, run_options=ort.RunOptions()
        ),
        (
            session.get_providers(),
            session.get_provider_options(),
            ort.get_device(),
            CPU in ort.get_available_providers(),
        ),
        session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning"),
    ]


@program
def external_weights_for_bytes(ort):
    w = normal(300)
    model = parse("g (float[300] x) => (float[300] y) { y = Add(x, w) }", w=w)
    Path("data").mkdir(exist_ok=True)
    Path("data/w.bin").unlink(missing_ok=True)
    onnx.save(model, "data/model.onnx", save_as_external_data=True, location="w.bin")
    by_folder, by_value, by_file = all_three = [ort.SessionOptions() for _ in range(3)]
    by_folder.add_session_config_entry("session.model_external_initializers_file_folder_path", "data")
    doubled, stored = ort.OrtValue.ortvalue_from_numpy(w * 2), np.fromfile("data/w.bin", np.uint8)
    by_value.add_external_initializers(["w"], [doubled])
    by_file.add_external_initializers_from_files_in_memory(["w.bin"], [stored], [len(stored)])
    sessions = [ort.InferenceSession(Path("data/model.onnx").read_bytes(), options) for options in all_three]
    return [session.run(None, {"x": w}) for session in sessions]


@program
def inputs_that_the_standard_would_refuse(ort):
    model = parse("g (float[2] x, float scale) => (float[2] y) { y = Mul(x, scale) }")
    words = parse("g (string[n] x) => (string[n] y) { y = Identity(x) }")
    return [
        ort.InferenceSession(old_enough(model)).run(None, {"x": X[0, :2], "scale": np.float32([3])}),
        ort.InferenceSession(old_enough(words)).run(None, {"x": np.array(["dog", np.nan, None, 7], object)}),
    ]


@program
def what_libraries_reach_for(ort):
    session = ort.InferenceSession(saved(dense()[0]))
    return [
        (session._model_path, session._providers, CPU in ort.capi._pybind_state.get_available_providers()),
        issubclass(ort.capi.onnxruntime_pybind11_state.Fail, Exception),
        ort.OrtValue.from_dlpack(X.copy().__dlpack__()).numpy(),
    ]


@program
def describe_a_model(ort):
    graph = """g (float[batch, ?, 3] x, float[3] bias, string s)
        => (float[?, ?, ?] y, int64[n] size, string t) {
        y = Add(x, bias)  size = Shape(x)  t = Identity(s) }"""
    model = parse(graph, bias=normal(3))
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = (
        "maker",
        "org.example",
        "a",
        "b",
    )
    model.metadata_props.add(key="names", value="{0: 'cat'}")
    found = []
    for version in None, 7:
        if version:
            model.model_version = version
        session = ort.InferenceSession(model.SerializeToString())
        meta = session.get_modelmeta()
        found.append({name: getattr(meta, name) for name in dir(onnxruntime.ModelMetadata) if name[0] != "_"})
    return found, [
        described(ports)
        for ports in (session.get_inputs(), session.get_outputs(), session.get_overridable_initializers())
    ]


@program
def predict_with_a_scikit_learn_model(ort):
    rows, labels = load_iris(return_X_y=True)
    rows, names = rows.astype(np.float32), np.array(["setosa", "versicolor", "virginica"])[labels]
    model = to_onnx(LogisticRegression(max_iter=500).fit(rows, names), rows[:1], target_opset=21)
    session = ort.InferenceSession(model.SerializeToString())
    return session.run(None, {"X": rows[::40]}), described(session.get_outputs())


@program
def feed_strings_scalars_and_sequences(ort):
    items = onnx.helper.make_sequence_type_proto(onnx.helper.make_tensor_type_proto(1, None))
    session = ort.InferenceSession(
        old_enough(identity(text=(object, ["n"]), rate=(np.int64, []), items=items))
    )
    return [
        session.run(None, {"text": text, "rate": np.array(16000), "items": [X, X[0]]})
        for text in (np.array(["a", "dé"]), np.array(["a", "dé"], object), ["a", "dé"])
    ], described(session.get_inputs())


@program
def override_sizes_and_weights(ort):
    model = dense()[0]
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    by_name, by_denotation, weights = ort.SessionOptions(), ort.SessionOptions(), normal(4, 3) + 1
    by_name.add_free_dimension_override_by_name("batch", 2)
    by_name.add_free_dimension_override_by_name("absent", 9)
    by_denotation.add_free_dimension_override_by_denotation("DATA_BATCH", 2)
    shared = ort.OrtValue.ortvalue_from_numpy(weights)
    by_denotation.add_initializer("w", shared)
    sessions = [
        ort.InferenceSession(model.SerializeToString(), options) for options in (by_name, by_denotation)
    ]
    return [
        (described(each.get_inputs() + each.get_outputs()), each.run(None, {"x": X})) for each in sessions
    ]


@program
def use_ort_values(ort):
    session, array = ort.InferenceSession(DENSE), X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array, "cpu", 0)
    facts = [value.shape(), value.data_type(), value.element_type(), value.device_name(), value.is_tensor()]
    facts += [
        value.has_value(),
        value.is_tensor_sequence(),
        value.tensor_size_in_bytes(),
        value.data_ptr() == array.ctypes.data,
    ]
    [first] = session.run_with_ort_values(["y"], {"x": value})
    value.update_inplace(-X)
    empty = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.int32)
    return facts, first.numpy(), session.run(None, {"x": value}), empty.shape(), empty.data_type()


@program
def bind_inputs_and_outputs(ort):
    session, x, y = ort.InferenceSession(DENSE), X.copy(), np.zeros((2, 3), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    found = [binding.copy_outputs_to_cpu(), binding.get_outputs()[0].numpy().copy()]
    binding.clear_binding_outputs()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    x *= -1
    session.run_with_iobinding(binding, ort.RunOptions())
    binding.synchronize_outputs()
    target = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X + 1))
    binding.bind_ortvalue_output("y", target)
    session.run_with_iobinding(binding)
    return found, y, target.numpy().copy()


@program
def run_without_waiting(ort):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(DENSE, options)

    def callback(outputs, tag, error):
        answers.put((outputs, tag, bool(error), threading.current_thread() is threading.main_thread()))

    found = []
    for x in X, normal(2, 5):
        session.run_async(["y"], {"x": x}, callback, "tag")
        found.append(answers.get(timeout=60))
    return found


@program
def profile(ort):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, "trace"
    session = ort.InferenceSession(DENSE, options)
    outputs = [session.run(None, {"x": X}) for _ in range(3)]
    path = session.end_profiling()
    events = json.loads(Path(path).read_text())
    kernels = [event for event in events if event["cat"] == "Node" and event["name"].endswith("_kernel_time")]
    return (
        outputs,
        (path.startswith("trace"), ort.InferenceSession(DENSE).end_profiling()),
        [event["name"] for event in events].count("model_run"),
        {(event["ph"], *(type(event[key]) for key in ("pid", "tid", "ts", "dur"))) for event in events},
        {type(event["args"]["op_name"]) for event in kernels},
    )


@program
def save_the_optimised_model(ort):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "optimised.onnx", 3
    ort.InferenceSession(DENSE, options)
    return onnxruntime.InferenceSession("optimised.onnx").run(None, {"x": X})


@program
def seed_the_random_operators(ort):
    graph = "g (float[8] x) => (float[8] a, float[8] b) { a = RandomNormalLike(x) b = RandomNormalLike(x) }"
    draws = []
    for seed in 1, 1, 2:
        ort.set_seed(seed)
        draws.append(ort.InferenceSession(parse(graph).SerializeToString()).run(None, {"x": normal(8)}))
    return [np.array_equal(*pair) for pair in (draws[:2], draws[1:], draws[0])]


@program
def catch_errors(ort):
    errors = __import__(f"{ort.__name__}.capi.onnxruntime_pybind11_state", fromlist=["Fail"])
    session, stopped = ort.InferenceSession(DENSE), ort.RunOptions()
    stopped.terminate, stopped.log_severity_level = True, 4
    for expected, mistake in [
        (errors.InvalidArgument, lambda: session.run(None, {"x": X.astype(np.float64)})),
        (errors.InvalidArgument, lambda: session.run(None, {"x": X.T})),
        (errors.InvalidArgument, lambda: session.run(["absent"], {"x": X})),
        (ValueError, lambda: session.run(None, {})),
        (errors.NoSuchFile, lambda: ort.InferenceSession("absent.onnx")),
        (errors.InvalidProtobuf, lambda: ort.InferenceSession(b"no model")),
        (TypeError, lambda: ort.InferenceSession(3)),
        (
            errors.Fail,
            lambda: ort.InferenceSession(slow().SerializeToString()).run(None, {"x": normal(9, 9)}, stopped),
        ),
    ]:
        with pytest.raises(expected):
            mistake()
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(DENSE, providers=["CUDAExecutionProvider", CPU])
    return session.get_providers()


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert_alike(sorted(ours.items()), sorted(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(theirs, np.ndarray | float) and np.asarray(theirs).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6, strict=True)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


@pytest.mark.parametrize("run", PROGRAMS)
def test_a_program_gets_the_same_results_and_types(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sardonyx._environment.seed", None)
    assert_alike(run(sardonyx), run(onnxruntime))


@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue"])
def test_methods_take_the_same_arguments(name):
    ours, theirs = getattr(sardonyx, name), getattr(onnxruntime, name)
    shared = [method for method in dir(ours) if method[0] != "_"] + ["__init__"] * (name != "OrtValue")
    for method in shared:
        own, other = (inspect.signature(getattr(side, method)).parameters.values() for side in (ours, theirs))
        own = [each for each in own if each.kind != each.KEYWORD_ONLY]
        assert [(each.name, each.default) for each in own] == [(each.name, each.default) for each in other], (
            method
        )


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_attributes_and_defaults(name):
    ours, theirs = getattr(sardonyx, name)(), getattr(onnxruntime, name)()
    for attribute in dir(theirs):
        if attribute[0] != "_" and not callable(default := getattr(theirs, attribute)):
            assert getattr(ours, attribute) == getattr(default, "value", default), attribute


def test_types_are_named_as_onnxruntime_names_them():
    kinds = [
        TypeHelper.ort_type_to_numpy_type(f"tensor({name})") for name in ("float", "double", "int32", "bool")
    ]
    assert kinds == [np.float32, np.float64, np.int32, bool]
    assert TypeHelper.get_io_numpy_type_map(sardonyx.InferenceSession(DENSE)) == {
        "x": np.float32,
        "y": np.float32,
    }


def test_what_cannot_be_honoured_is_refused(tmp_path):
    options = sardonyx.SessionOptions()
    with pytest.raises(sardonyx.UnsupportedError, match="set_denormal_as_zero=1"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    (tmp_path / "libacme.so").touch()
    with pytest.raises(sardonyx.UnsupportedError, match="libacme"):
        options.register_custom_ops_library(str(tmp_path / "libacme.so"))
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())


class Labelled(sardonyx.InferenceSession):
    def __init__(self, label):
        super().__init__(DENSE)
        self.label = label


class Reopened(Labelled):
    def __getstate__(self):
        return self.label

    def __setstate__(self, label):
        self.__init__(label.upper())


@pytest.mark.parametrize(("kind", "label"), [(Labelled, "mine"), (Reopened, "MINE")])
def test_a_subclass_comes_back_from_a_pickle(kind, label):
    twin = pickle.loads(pickle.dumps(kind("mine")))
    assert (type(twin), twin.label) == (kind, label)
    assert_alike(twin.run(None, {"x": X}), onnxruntime.InferenceSession(DENSE).run(None, {"x": X}))


IN_A_WORKER = """
import concurrent.futures, multiprocessing, onnxruntime, sardonyx

def engine():
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
    return onnxruntime.InferenceSession.__module__, InvalidArgument is sardonyx.InputError

if __name__ == "__main__":
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(*pool.submit(engine).result(), onnxruntime.__version__, onnxruntime.get_build_info().split()[0])
"""


def test_the_distribution_stands_in_for_onnxruntime_in_a_worker(tmp_path):
    source, site = Path(__file__).parents[1] / "python" / "onnxruntime", tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", site, source], check=True
    )
    [installed] = importlib.metadata.distributions(path=[str(site)])
    assert (installed.name, installed.version) == ("onnxruntime", f"{onnxruntime.__version__}+sardonyx")
    assert "Private :: Do Not Upload" in installed.metadata.get_all("Classifier")
    (tmp_path / "main.py").write_text(IN_A_WORKER)
    printed = subprocess.check_output(
        [sys.executable, tmp_path / "main.py"], env=os.environ | {"PYTHONPATH": str(site)}, text=True
    )
    assert printed.split() == ["sardonyx._session", "True", onnxruntime.__version__, "sardonyx"]


SPEAK = """
import sys, numpy as np
sys.modules["onnxruntime"] = __import__(sys.argv[1])
from piper import PiperVoice, SynthesisConfig

voice = PiperVoice.load(sys.argv[2])
assert type(voice.session).__module__.startswith(sys.argv[1])
without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
[sentence] = voice.synthesize("One import is all it takes.", without_noise)
np.save(sys.argv[3], sentence.audio_float_array)
"""


def test_piper_speaks_the_same_with_sardonyx_in_the_place_of_onnxruntime(tmp_path):
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice, _ = (hf_hub_download("rhasspy/piper-voices", name + ending) for ending in ("", ".json"))
    for engine in "sardonyx", "onnxruntime":
        subprocess.run([sys.executable, "-c", SPEAK, engine, voice, tmp_path / engine], check=True)
    ours, theirs = np.load(tmp_path / "sardonyx.npy"), np.load(tmp_path / "onnxruntime.npy")
    assert len(theirs) > 22050
    np.testing.assert_allclose(ours, theirs, atol=5e-3, strict=True)
