"""Running models from Python."""

import gc
import io
import re
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import sardonyx as sx
from samples import NUMPY_TYPES, dense, identity, normal, parse, saved, slow

FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


def echo(value, kind):
    return sx.InferenceSession(identity(x=kind)).run(None, {"x": value})[0]


def refusal(session, feed):
    with pytest.raises(sx.InputError) as raised:
        session.run(None, feed)
    return str(raised.value)


def test_a_model_comes_from_any_source(tmp_path):
    model, w = dense()
    path, data, x = saved(model, tmp_path / "modèle 1.onnx"), model.SerializeToString(), normal(5, 4)
    for source in [path, str(path), data, bytearray(data), io.BytesIO(data), model, sx.load(path)]:
        [y] = sx.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, {"x": x})
        np.testing.assert_allclose(y, np.maximum(x @ w, 0), atol=1e-6)
    with pytest.raises(TypeError, match="not int"):
        sx.InferenceSession(3)
    with path.open() as text, pytest.raises(sx.InputError, match='"rb"'):
        sx.load(text)


def test_inputs_and_outputs_are_described_as_by_onnxruntime():
    model = parse("""g (float[batch, 3, ?] a, int64 b, seq(string[2]) c, float[3] w)
        => (float[batch, 3, ?] d, int64 e, seq(string[2]) f, float[3] g) <float[3] w = {1, 2, 3}>
        { d = Identity(a)  e = Identity(b)  f = Identity(c)  g = Identity(w) }""", '"" : 18')  # fmt: skip
    helper.set_model_props(model, {"licence": "MIT"})
    ours, theirs = (module.InferenceSession(model.SerializeToString()) for module in (sx, onnxruntime))
    for method in ["get_inputs", "get_outputs", "get_overridable_initializers"]:
        got, expected = ([(a.name, a.type, a.shape) for a in getattr(s, method)()] for s in (ours, theirs))
        assert got == expected
    assert ours.get_modelmeta().custom_metadata_map == {"licence": "MIT"}


@pytest.mark.parametrize("code", sorted(set(TensorProto.DataType.values()) - {0, TensorProto.STRING}))
def test_every_element_type_goes_in_and_comes_out(code):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    x = np.array([[1, 0.5], [-1, 1]]).astype(np.int8 if "int" in dtype.name else np.float32).astype(dtype)
    # Identity does not take them all.
    port = helper.make_tensor_value_info("x", code, [2, 2])
    model = sx.load(helper.make_model(helper.make_graph([], "g", [port], [port])))
    for given in [x, x.T]:
        y = model.run({"x": given})["x"]
        assert y.dtype == model.inputs[0].dtype == dtype
        assert y.astype(np.complex128).tobytes() == given.astype(np.complex128).tobytes()


@pytest.mark.parametrize("dtype", NUMPY_TYPES, ids=str)
def test_any_memory_layout_is_read(dtype):
    x = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1).reshape(x.shape)
    swapped = x.astype(dtype.newbyteorder())
    session = sx.InferenceSession(identity(x=(dtype, None)))
    for view in [
        x.T,
        x[::-1, :, ::2],
        np.broadcast_to(x[0], x.shape),
        misaligned,
        swapped,
        x[:0],
        x[1, 1, 1],
    ]:
        np.testing.assert_array_equal(session.run(None, {"x": view})[0], np.array(view, dtype), strict=True)


def test_strings_come_in_any_of_numpys_forms():
    words = [["naïve", ""], ["猫", "a b"]]
    forms = [np.array(words), np.array(words, object), np.array(words, "T"), np.char.encode(words, "utf-8")]
    for form in [words, *forms]:
        np.testing.assert_array_equal(echo(form, (object, [2, 2])), np.array(words, object), strict=True)
    with pytest.raises(sx.InputError, match="type int"):
        sx.load(identity(x=(object, [1]))).run({"x": np.array([1], object)})


def test_sequences_and_optionals_are_lists_and_none():
    items = [normal(2), normal(3, 1)]
    for got, expected in zip(echo(items, helper.make_sequence_type_proto(FLOATS)), items, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    session = sx.InferenceSession(identity(x=helper.make_optional_type_proto(FLOATS)))
    assert session.run(None, {"x": None}) == session.run(None, {}) == [None]
    assert session.run(None, {"x": np.float32(2)}) == [2]


def test_a_classifiers_maps_are_dicts():
    graph = """g (float[n, 2] x) => (seq(map(string, float)) y)
        { y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x) }"""
    session = sx.InferenceSession(parse(graph, '"ai.onnx.ml" : 1'))
    assert session.run(None, {"x": [[0.25, 0.75]]}) == [[{"no": 0.25, "yes": 0.75}]]


def test_python_numbers_take_the_declared_type_if_it_holds_them():
    np.testing.assert_array_equal(echo([[1, 2.5]], ("f", [1, 2])), np.float32([[1, 2.5]]), strict=True)
    np.testing.assert_array_equal(echo(16000, ("i", [])), np.int32(16000), strict=True)
    session = sx.InferenceSession(identity(x=("B", ["n"])))
    assert 'input "x": 256 is outside the range of uint8' in refusal(session, {"x": [1, 256]})
    assert "float64, but the model takes uint8" in refusal(session, {"x": [1.5]})
    assert 'input "x"' in refusal(session, {"x": [[1], [1, 2]]})


def test_outputs_are_the_callers_own():
    graph = """g (float[n] x) => (float[n] a, float[n] b, float[3] c)
        { a = Identity(x)  b = Neg(x)  c = Identity(w) }"""
    session, x = sx.InferenceSession(parse(graph, w=np.float32([1, 2, 3]))), np.float32([4, 5])
    first = session.run(["a", "b", "b", "c"], {"x": x})
    for index, array in enumerate(first):
        array[:] = index
    second = session.run(None, {"x": x})
    del session
    gc.collect()
    assert [array.tolist() for array in first] == [[0, 0], [1, 1], [2, 2], [3, 3, 3]]
    assert [array.tolist() for array in [x, *second]] == [[4, 5], [4, 5], [-4, -5], [1, 2, 3]]


def test_a_run_keeps_no_hold_on_its_inputs():
    session, x = sx.InferenceSession(identity(x=("f", None))), normal(3)
    before = sys.getrefcount(x)
    outputs = session.run(None, types.MappingProxyType({"x": x}))
    assert sys.getrefcount(x) == before
    assert not np.shares_memory(outputs[0], x)


def test_any_value_can_be_fetched():
    (model, w), x = dense(), normal(2, 4)
    [product] = sx.InferenceSession(model, outputs=["product"]).run(None, {"x": x})
    np.testing.assert_allclose(product, x @ w, atol=1e-6)
    outputs = sx.load(model).run({"x": x}, outputs=["y", "w", "x"])
    assert list(outputs) == ["y", "w", "x"]
    np.testing.assert_array_equal(outputs["w"], w)
    with pytest.raises(sx.InputError, match='did you mean "product"'):
        sx.load(model).run({"x": x}, outputs=["prodcut"])
    with pytest.raises(sx.InputError, match='no output named "product"'):
        sx.InferenceSession(model).run(["product"], {"x": x})


def test_a_weight_that_is_an_input_may_be_overridden():
    model = parse("g (float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }", w=np.float32([2, 3]))
    session, x = sx.InferenceSession(model), np.float32([1, 10])
    for feed, expected in [({}, [2, 30]), ({"w": np.float32([5, 7])}, [5, 70]), ({}, [2, 30])]:
        assert session.run(None, feed | {"x": x})[0].tolist() == expected
    assert "shape [3]" in refusal(session, {"x": x, "w": normal(3)})


def test_one_name_may_stand_for_two_sizes():
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Concat<axis = 0>(a, b) }")
    assert sx.load(model).run({"b": [2, 3], "a": [1]})["y"].tolist() == [1, 2, 3]


def test_wrong_inputs_are_explained():
    session = sx.InferenceSession(identity(input=("f", ["batch", 3, 224, 224])))
    image = np.zeros((1, 3, 224, 224), np.float32)
    assert refusal(session, {"Input": image}) == (
        'the model has no input named "Input"\n'
        "  its inputs: input float32[batch, 3, 224, 224]\n"
        '  hint: names are case-sensitive; did you mean "input"?'
    )
    assert refusal(session, {"input": image.transpose(0, 2, 3, 1)}) == (
        'input "input" has shape [1, 224, 224, 3], but the model takes [batch, 3, 224, 224]\n'
        "  hint: this looks like channels-last (NHWC) data; transpose it with axes (0, 3, 1, 2)"
    )
    assert refusal(session, {"input": image.astype(np.float64)}) == (
        'input "input" has element type float64, but the model takes float32\n'
        "  hint: convert it to float32 first"
    )
    assert refusal(session, {}).startswith('the model\'s input "input" is missing')
    assert "is an empty optional" in refusal(session, {"input": None})
    assert "datetime64" in refusal(session, {"input": np.zeros(1, "datetime64[s]")})
    assert "must be a string" in refusal(session, {0: image})
    with pytest.raises(TypeError, match="by name"):
        session.run(None, [image])
    with pytest.raises(TypeError, match="in a list"):
        session.run("input_out", {"input": image})


def test_all_unsupported_operators_are_listed_at_once():
    graph = """g (float[1] x) => (float[1] y) {
        ["/head/warp_0"] a = acme.vision.RoiWarp(x)  ["/stem/vox"] b = acme.vision.Voxelize(a)
        c = acme.vision.RoiWarp(b)  y = acme.vision.RoiWarp(c) }"""
    with pytest.raises(sx.UnsupportedError) as raised:
        sx.InferenceSession(parse(graph, '"" : 21, "acme.vision" : 1'))
    assert str(raised.value).splitlines()[:3] == [
        "2 operators in this model are not supported",
        '  acme.vision:RoiWarp (opset 1), in 3 nodes, first "/head/warp_0"',
        '  acme.vision:Voxelize (opset 1), in node "/stem/vox"',
    ]


def test_options_are_those_of_onnxruntime():
    (model, w), x, options = dense(), normal(2, 4), sx.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = sx.GraphOptimizationLevel.ORT_DISABLE_ALL
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        session = sx.InferenceSession(model, options, [("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(["y"], {"x": x})[0], np.maximum(x @ w, 0), atol=1e-6)
    for level in sx.GraphOptimizationLevel:
        assert level == int(getattr(onnxruntime.GraphOptimizationLevel, level.name))
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(sx.InputError, match="cannot be -1"):
        sx.InferenceSession(model, sx.SessionOptions(intra_op_num_threads=-1))


def test_threads_share_a_session():
    model, w = dense()
    session, batches = sx.InferenceSession(model), [normal(1 + size % 37, 4) for size in range(400)]
    with ThreadPoolExecutor(8) as pool:
        for x, [y] in zip(batches, pool.map(lambda x: session.run(None, {"x": x}), batches), strict=True):
            np.testing.assert_allclose(y, np.maximum(x @ w, 0), atol=1e-6)


def test_a_run_can_be_timed_out_or_cancelled_and_the_session_lives_on():
    session, feed = sx.InferenceSession(slow()), {"x": np.eye(512, dtype=np.float32)}
    with pytest.raises(sx.InterruptedRunError):
        session.run(None, feed, sx.RunOptions(timeout=0.01))
    options = sx.RunOptions()
    # The timer gets to run only if the GIL is released.
    threading.Timer(0.02, setattr, [options, "terminate", True]).start()
    with pytest.raises(sx.InterruptedRunError):
        session.run(None, feed, options)
    options.terminate = False
    np.testing.assert_allclose(session.run(None, {"x": [[1]]}, options)[0], [[np.tanh(1)]], rtol=1e-6)
    with pytest.raises(sx.InputError, match="cannot be -1"):
        session.run(None, feed, sx.RunOptions(timeout=-1))


def test_a_model_describes_itself():
    model = sx.load(dense()[0])
    assert [(port.name, port.dtype, port.shape) for port in model.inputs + model.outputs] == [
        ("x", np.float32, ("batch", 4)),
        ("y", np.float32, ("batch", 3)),
    ]
    assert model.opsets == {"": 21}
    assert re.search(r"x float32\[batch, 4\]", repr(model))
    onnx.checker.check_model(model.to_proto(), full_check=True)
