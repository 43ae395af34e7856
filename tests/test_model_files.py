"""Loading and saving, against the onnx package."""

import contextlib
import gzip
import io
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf.message import Message
from onnx import TensorProto, helper, numpy_helper

import sardonyx as sx
from samples import EXAMPLES, damaged, dense, identity, normal, parse, saved

SHIPPED = sorted((Path(onnx.__file__).parent / "backend/test/data").rglob("*.onnx"))
TYPE_CODES = sorted(set(TensorProto.DataType.values()) - {0})


def meaning(message):
    """A message as plain data, apart from how a tensor is encoded and whether a default is written out."""
    fields = {}
    for field, value in message.ListFields():
        if isinstance(value, Message):
            fields[field.name] = meaning(value)
        elif field.is_repeated:
            fields[field.name] = [meaning(item) if isinstance(item, Message) else item for item in value]
        elif value or field.containing_oneof:
            fields[field.name] = value
    if isinstance(message, TensorProto):
        array = numpy_helper.to_array(message)
        fields = {name: value for name, value in fields.items() if not name.endswith("_data")}
        fields["elements"] = array.tolist() if array.dtype == object else array.tobytes()
    return fields


def sample(code):
    if code == TensorProto.STRING:
        return np.array([["a", "é", ""]] * 3, object)
    return np.array([[1, 0, 1], [1, 1, 0], [0.5, 1, 1]]).astype(helper.tensor_dtype_to_np_dtype(code))


def holding(*tensors):
    graph = helper.make_graph([], "weights", [], [], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", onnx.defs.onnx_opset_version())])


def rich_model():
    """One with something in nearly every field."""
    model = parse(
        """rich (bool c, seq(float[?, n]) s, optional(int64[2]) o, map(string, double) m) => (float[] y) {
            y = If(c) <then_branch = a () => (float[] t) { t = local.Scale<by = 2.5>(w) },
                       else_branch = b () => (float[] e) { e = acme.Unknown<names = ["x", "y"]>(w, , w) }>
        }
        <domain: "local", opset_import: ["" : 21]>
        Scale <by, other = 3> (v) => (r) { k = Constant<value_float: float = @by>()  r = Mul(v, k) }""",
        '"" : 21, "local" : 1, "acme" : 7, "unused" : 2, "" : 20',
        w=normal(2),
    )
    model.producer_name, model.producer_version, model.domain, model.model_version = "p", "1", "d", 4
    graph = model.graph
    for part in [model, graph, graph.node[0], graph.input[0], graph.initializer[0], model.functions[0]]:
        part.doc_string = f"about a {type(part).__name__}"
        part.metadata_props.add(key="key", value="välue")
    graph.input[1].type.denotation = "IMAGE"
    graph.input[1].type.sequence_type.elem_type.tensor_type.shape.dim[1].denotation = "DATA_TIME"
    graph.value_info.append(helper.make_sparse_tensor_value_info("sparse", TensorProto.FLOAT, [0, -1]))
    graph.quantization_annotation.add(tensor_name="w").quant_parameter_tensor_names.add(key="S", value="w")
    values, indices = numpy_helper.from_array(normal(2), "sparse"), numpy_helper.from_array(np.array([0, 5]))
    sparse = helper.make_sparse_tensor(values, indices, [2, 3])
    graph.sparse_initializer.append(sparse)
    kind = graph.input[2].type
    attributes = {
        "a": b"\xff\0",
        "b": [values],
        "c": sparse,
        "d": [sparse],
        "e": kind,
        "f": [kind],
        "g": [-1],
    }
    graph.node.append(helper.make_node("Odd", [], ["z"], "odd", domain="acme", overload="v2", **attributes))
    model.training_info.add().algorithm.name = "training"
    model.configuration.add(name="devices", num_devices=2)
    graph.node[0].device_configurations.add(configuration_id="devices", pipeline_stage=1)
    return model


def large_model():
    """Over the size at which a file is read at once."""
    w = normal(1200, 1000)
    return parse("large (float[n, 1200] x) => (float[n, 1000] y) { y = MatMul(x, w) }", w=w), w


def test_nothing_is_lost():
    assert meaning(sx.load(rich_model()).to_proto()) == meaning(rich_model())


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_models_of_the_onnx_package_survive(path):
    assert meaning(sx.load(path).to_proto()) == meaning(onnx.load(path))


def test_fields_from_a_later_version_survive():
    field_900 = b"\xa2\x38\x05later"
    assert field_900 in sx.load(dense()[0].SerializeToString() + field_900).SerializeToString()


@pytest.mark.parametrize("code", TYPE_CODES, ids=TensorProto.DataType.Name)
def test_every_element_type_survives_in_both_encodings(code):
    array = sample(code)
    model = holding(numpy_helper.from_array(array, "raw"), helper.make_tensor("typed", code, (3, 3), array))
    assert meaning(sx.load(model).to_proto()) == meaning(model)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_is_read_and_written(tmp_path, one_file):
    def weights():
        return holding(*(numpy_helper.from_array(np.tile(sample(c), (30, 20)), f"w{c}") for c in TYPE_CODES))

    source, copy = tmp_path / "source.onnx", tmp_path / "copy.onnx"
    onnx.save(weights(), source, save_as_external_data=True, all_tensors_to_one_file=one_file)
    assert meaning(sx.load(source).to_proto()) == meaning(weights())
    sx.load(source).save(copy, external_data=True)
    assert (tmp_path / "copy.onnx.data").stat().st_size > copy.stat().st_size
    assert meaning(onnx.load(copy)) == meaning(weights())


@pytest.mark.parametrize("external_data", [None, True])
def test_a_model_can_be_saved_over_its_own_file(tmp_path, external_data):
    original, path = large_model()[0], tmp_path / "model.onnx"
    sx.load(original).save(path, external_data=external_data)
    model = sx.load(path)
    for _ in range(2):
        model.save(path, external_data=external_data)
    assert meaning(onnx.load(path)) == meaning(original)
    assert len(list(tmp_path.iterdir())) == (2 if external_data else 1)


def test_past_2_gb_the_weights_go_to_a_second_file(tmp_path):
    size, tensors = 750 << 20, []
    with (tmp_path / "zeros").open("wb") as zeros:
        zeros.truncate(size)
    for name in "abc":
        tensor = TensorProto(name=name, data_type=TensorProto.UINT8, dims=[size], data_location="EXTERNAL")
        tensor.external_data.add(key="location", value="zeros")
        tensors.append(tensor)
    model = sx.load(saved(holding(*tensors), tmp_path / "source.onnx"))
    with pytest.raises(sx.InputError, match="2 GB"):
        model.SerializeToString()
    model.save(tmp_path / "copy.onnx")
    data = tmp_path / "copy.onnx.data"
    assert data.stat().st_size == 3 * size
    onnx.checker.check_model(tmp_path / "copy.onnx")
    data.unlink()


def test_a_changed_file_fails_a_new_session_and_spares_a_built_one(tmp_path):
    (original, w), x = large_model(), normal(1, 1200)
    path = saved(original, tmp_path / "model.onnx")
    model, session = sx.load(path), sx.InferenceSession(path)
    path.write_bytes(b"\0" * (path.stat().st_size - 1))
    np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ w, atol=1e-3)
    with pytest.raises(sx.FileError, match="has changed since the model was loaded"):
        model.run({"x": x})


def filled(value, size=2048):
    return holding(numpy_helper.from_array(np.full(size, value, np.float32), "w"))


def value_in(model):
    [value] = np.unique(sx.load(model).weights["w"])
    return value


@pytest.mark.parametrize("afterwards", [lambda path: None, os.remove], ids=["left", "removed"])
def test_a_file_overwritten_with_its_size_and_date_is_noticed(tmp_path, afterwards):
    for value in 1, 2:
        os.utime(saved(filled(value, 1_100_000), tmp_path / f"{value}.onnx"), (1e9, 1e9))
    model = sx.load(shutil.copy2(tmp_path / "1.onnx", tmp_path / "model.onnx"))
    afterwards(shutil.copy2(tmp_path / "2.onnx", tmp_path / "model.onnx"))
    with pytest.raises(sx.FileError, match="has changed"):
        value_in(model)


def test_a_model_outlives_the_name_of_its_file(tmp_path):
    model = sx.load(path := saved(filled(1, 1_100_000), tmp_path / "model.onnx"))
    for change in lambda: os.link(path, tmp_path / "link"), lambda: path.rename(tmp_path / "moved"):
        change()
        assert value_in(model) == 1


@pytest.mark.parametrize("other", ["original.onnx", "model.onnx.bak", "../above.onnx"])
def test_a_save_spares_the_data_of_another_model(tmp_path, other):
    (folder := tmp_path / "models").mkdir()
    location = "models/model.onnx.data" if "above" in other else "model.onnx.data"
    onnx.save(
        filled(1), (folder / other).resolve(), "protobuf", save_as_external_data=True, location=location
    )
    for value in 2, 3:
        sx.load(filled(value)).save(folder / "model.onnx", external_data=True)
        assert (value_in(folder / other), value_in(folder / "model.onnx")) == (1, value)
    assert sorted(path.name for path in folder.glob("*.data")) == ["model.onnx.1.data", "model.onnx.data"]


def test_a_copy_keeps_its_weights_when_the_original_is_saved_over(tmp_path):
    sx.load(filled(1)).save(path := tmp_path / "model.onnx", external_data=True)
    shutil.copy(path, tmp_path / "backup.onnx")
    sx.load(filled(2)).save(path, external_data=True)
    assert (value_in(tmp_path / "backup.onnx"), value_in(path)) == (1, 2)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664], ids=oct)
def test_weights_keep_their_permissions_as_they_move_between_files(tmp_path, mode):
    path, data = saved(filled(1), tmp_path / "model.onnx"), tmp_path / "model.onnx.data"
    path.chmod(mode)
    sx.load(path).save(path, external_data=True)
    assert [file.stat().st_mode & 0o777 for file in (path, data)] == [mode, mode]
    path.chmod(0o666)
    sx.load(path).save(path, external_data=False)
    assert path.stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("private", ["model.onnx", "model.onnx.data"])
def test_new_files_with_private_weights_are_private(command, private):
    sx.load(parse("g (float[n, 40] x) => (float[n, 40] y) { y = MatMul(x, w) }", w=normal(40, 40))).save(
        "model.onnx", external_data=True
    )
    Path(private).chmod(0o600)
    command("convert", "model.onnx", "--opset", 13, "--external-data", "-o", "old.onnx")
    command("compose", saved(identity(x=("f", ["n", 40])), "public.onnx"), "model.onnx", "-o", "whole.onnx")
    np.savez("rows.npz", x=normal(4, 40), target=normal(4, 40))
    command(
        "train",
        "model.onnx",
        "rows.npz",
        "--loss",
        "mse",
        "--checkpoint",
        "state.safetensors",
        "-o",
        "new.onnx",
    )
    written = ["old.onnx", "old.onnx.data", "whole.onnx", "new.onnx", "state.safetensors"]
    assert [name for name in written if Path(name).stat().st_mode & 0o077] == []


@pytest.fixture
def external(tmp_path):
    """Writes `models/model.onnx`, whose weight is said to be at a place, and gives its path."""

    def write(location, **more):
        model, w = dense()
        tensor = model.graph.initializer[0]
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": location, **more}.items():
            tensor.external_data.add(key=key, value=str(value))
        (tmp_path / "models").mkdir(exist_ok=True)
        for name in ["outside.bin", "models/inside.bin"]:
            (tmp_path / name).write_bytes(w.tobytes())
        (tmp_path / "models/model.onnx").write_bytes(model.SerializeToString())
        return tmp_path / "models/model.onnx"

    return write


def test_external_data_must_lie_in_the_models_folder(tmp_path, external):
    sx.load(external("inside.bin"))
    (tmp_path / "models/link.bin").symlink_to(tmp_path / "outside.bin")
    for location in ["../outside.bin", tmp_path / "outside.bin", "link.bin"]:
        with pytest.raises(sx.FormatError, match="outside the model's folder"):
            sx.load(external(location))
    with pytest.raises(sx.FormatError, match="past the end"):
        sx.load(external("inside.bin", offset=4))
    with pytest.raises(sx.FileError, match=r'"gone\.bin" is missing'):
        sx.load(external("gone.bin"))
    with pytest.raises(sx.InputError, match="load the model from its path"):
        sx.load(external("inside.bin").read_bytes())


def test_a_cache_of_links_into_blobs_is_followed(tmp_path, external):
    blobs = external("model.onnx_data").parent
    (snapshot := tmp_path / "snapshots/main").mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(blobs / "model.onnx")
    (snapshot / "model.onnx_data").symlink_to(blobs / "inside.bin")
    assert meaning(sx.load(snapshot / "model.onnx").to_proto()) == meaning(dense()[0])


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", "")
    return data.getvalue()


NOT_MODELS = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 102400\n",
    "HTML page": b"\n\n<!DOCTYPE html>\n<html><body>Not found</body></html>",
    "zip archive": zipped(),
    "gzip archive": gzip.compress(b"model"),
    "Python pickle": pickle.dumps({"weights": [1]}),
    "empty": b"",
    "JSON text": b'{"error": "Entry not found"}',
    "single tensor": numpy_helper.from_array(normal(3), "input").SerializeToString(),
    "PNG image": (EXAMPLES / "seven.png").read_bytes(),
    "cut off": (EXAMPLES / "digits.onnx").read_bytes()[:9000],
}


@pytest.mark.parametrize("what", NOT_MODELS)
def test_a_file_that_is_no_model_is_named_as_what_it_is(tmp_path, what):
    (path := tmp_path / "model.onnx").write_bytes(NOT_MODELS[what])
    with pytest.raises(sx.FormatError, match=rf"model\.onnx: .*{what}"):
        sx.load(path)


def test_a_missing_file_or_a_folder_without_a_model_is_an_os_error(tmp_path):
    with pytest.raises(OSError, match="no such file"):
        sx.load(tmp_path / "absent.onnx")
    with pytest.raises(OSError, match=r"it has no \.onnx file"):
        sx.load(tmp_path)
    with pytest.raises(OSError, match="cannot write"):
        sx.load(dense()[0]).save(os.fspath(tmp_path / "absent/model.onnx"))


@pytest.mark.parametrize("model", [rich_model(), dense()[0]], ids=["rich", "dense"])
def test_a_damaged_model_is_refused_or_survives_saving(model):
    """A panic is no sx.Error, and fails this."""
    for data in damaged(model.SerializeToString(), 2000):
        try:
            loaded = sx.load(data)
        except sx.Error:
            continue
        assert sx.load(loaded.SerializeToString()).SerializeToString() == loaded.SerializeToString()
        with contextlib.suppress(sx.Error):
            loaded.run({"x": normal(2, 4)})
