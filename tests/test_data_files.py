"""What `sardonyx run` reads and writes as arrays and JSON, against NumPy, safetensors and onnx."""

import csv
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import numpy_helper
from PIL import Image

from samples import NUMPY_TYPES, assert_same, damaged, identity, normal, parse, saved, written

MATRIX = {"x": ("f", ["rows", 3])}
COLUMNS = {"age": ("q", ["n", 1]), "city": (object, ["n", 1]), "net_income": ("f", ["n"])}
TABLE = np.float32([[1.5, -2, 1234.25], [0.125, 5, 6]])


@pytest.mark.parametrize("dtype", NUMPY_TYPES, ids=str)
def test_npy_in_any_order(read, dtype):
    x = (np.arange(24).reshape(2, 3, 4) % 7).astype(dtype)
    for stored in [x, np.asfortranarray(x), x.astype(dtype.newbyteorder()), x[1, 2, 3], x[:, :0]]:
        np.save("x.npy", stored)
        assert_same(read({"x": (dtype, None)}, "x.npy")["x"], np.array(stored, dtype))


def test_npy_of_strings(read):
    words = np.array([["naïve", ""], ["猫", "a b"]])
    for stored in [words, words.astype(object), np.char.encode(words, "utf-8")]:
        np.save("x.npy", stored)
        assert_same(read({"x": (object, [2, 2])}, "x.npy")["x"], words)


def test_a_pickle_of_anything_else_is_refused(refused):
    np.save("x.npy", np.array([{"a": 1}, Path("b")], object))
    assert "pickles are never executed" in refused(MATRIX, "x.npy")


def test_files_of_named_tensors_fill_by_name(read, refused):
    inputs, a, b = {"a": ("f", [2]), "b": ("q", [1])}, normal(2), np.array([2**62 + 1])
    np.savez("plain.npz", b=b, a=a)
    np.savez_compressed("packed.npz", b=b, a=a)
    np.savez("unnamed.npz", a, b)
    safetensors.numpy.save_file({"b": b, "a": a}, "both.safetensors")
    written("both.json", json.dumps({"b": b.tolist(), "a": a.tolist()}))
    for path in ["plain.npz", "packed.npz", "unnamed.npz", "both.safetensors", "both.json"]:
        got = read(inputs, path)
        assert_same(got["a"], a)
        assert_same(got["b"], b)
    assert_same(read(inputs, "a=plain.npz", "b=[3]")["a"], a)
    np.savez("misspelled.npz", A=a, b=b)
    assert 'did you mean "a"?' in refused(inputs, "misspelled.npz")
    assert 'input "a" is given twice' in refused(inputs, "plain.npz", "a=[1, 2]")


def test_older_test_data_gives_its_inputs(read):
    np.savez("test_data_0.npz", inputs=[TABLE], outputs=[-TABLE])
    assert_same(read(MATRIX, "test_data_0.npz")["x"], TABLE)


def test_files_of_one_tensor_fill_the_inputs_that_are_left(read, refused):
    inputs = dict.fromkeys("abc", ("f", [1]))
    onnx.save_tensor(numpy_helper.from_array(np.float32([2])), "lr=0.1.pb")
    np.save("three.npy", np.float32([3]))
    got = read(inputs, "lr=0.1.pb", "three.npy", "a=1")
    assert [got[name].tolist() for name in "abc"] == [[1], [2], [3]]
    assert "three.npy starts a sample that has no file" in refused(inputs, *["three.npy"] * 4)


def test_widths_are_converted_with_a_note_and_kinds_are_not(command, refused):
    np.save("wide.npy", TABLE.astype(np.float64))
    assert "converted from float64 to float32" in command("run", saved(identity(**MATRIX)), "wide.npy").err
    assert "was not normalized" in command("run", "model.onnx", "wide.npy", "--normalize", "imagenet").err
    assert "float64, but the model takes int64" in refused({"x": ("q", None)}, "wide.npy")
    np.save("large.npy", np.array([2**40]))
    assert "cannot hold the value 1099511627776" in refused({"x": ("i", None)}, "large.npy")


def test_json_on_the_command_line(read, refused):
    inputs = {"sr": ("q", []), "text": (object, ["n"]), "flag": ("?", [1]), "x": ("f", ["batch", 2])}
    got = read(inputs, "sr=16000", 'text=["a=b", "猫"]', "flag=true", "x=[NaN, -Infinity]")
    assert_same(got["sr"], np.int64(16000))
    assert_same(got["x"], np.float32([[np.nan, -np.inf]]))
    assert (got["text"].tolist(), got["flag"].tolist()) == (["a=b", "猫"], [True])
    assert "not a whole number" in refused(inputs, "sr=1.5")
    assert "element [1]: this list has 1 items" in refused(inputs, "x=[[1, 2], [3]]")
    assert "write JSON" in refused(inputs, "text=hello")


@pytest.mark.parametrize("count", [1, 2])
def test_records_are_read_as_a_table_is(read, count):
    records = [
        {"id": 7, "Age": 30, "city": "NA", "net_income": None},
        {"Age": 4, "city": "", "net_income": 2},
    ]
    got = read(COLUMNS, written("x.jsonl", "\n".join(map(json.dumps, records[:count]))))
    assert_same(got["age"], np.array([[30], [4]])[:count])
    assert_same(got["net_income"], np.float32([np.nan, 2])[:count])
    assert got["city"].tolist() == [["NA"], [""]][:count]


def test_a_missing_json_value_is_nan_for_floats_only(read, refused):
    written("x.json", '[{"x": 1}, {"id": 2}, {"x": null}]')
    assert_same(read({"x": ("f", ["n"])}, "x.json")["x"], np.float32([1, np.nan, np.nan]))
    for dtype in "q", "?":
        assert "element [1]: the value is missing" in refused({"x": (dtype, ["n"])}, "x.json")


def test_arrays_saved_one_after_another_are_refused(refused):
    with Path("x.npy").open("wb") as file:
        np.save(file, TABLE)
        np.save(file, TABLE)
    assert "holds one array" in refused(MATRIX, "x.npy")


@pytest.mark.parametrize(
    ("name", "extension", "message"),
    [
        *[
            ("a.0", extension, 'two values would be named "a.0"')
            for extension in ["npz", "safetensors", "csv"]
        ],
        ("a.0_1", "csv", 'two values would be named "a.0_1"'),
        ("__metadata__", "safetensors", "reserves the name"),
    ],
)
def test_names_that_a_format_cannot_keep_apart_are_refused(command, name, extension, message):
    model = parse(
        """g (float[1, 2] x) => (seq(float[1, 2]) a, float[1, 1] b) {
            a = SequenceConstruct(x)  b = ReduceMax(x) }"""
    )
    model.graph.output[1].name = model.graph.node[1].output[0] = name
    assert message in command("run", saved(model), "x=[1, 2]", "-o", f"out.{extension}", status=1).err
    assert not Path(f"out.{extension}").exists()


def test_labels_that_are_numbers_are_written_as_they_are(command):
    labels = ["-1", "+1", "-2.5e3", "-", "-1+1", "-inf"]
    command("run", saved(identity(x=(object, ["n"]))), f"x={json.dumps(labels)}", "-o", "out.csv")
    assert Path("out.csv").read_text().split()[1:] == [*labels[:4], "'-1+1", "'-inf"]


def test_outputs_are_written_in_the_format_of_the_extension(command):
    np.save("x.npy", x := normal(2, 3))
    readers = {
        "npy": np.load,
        "npz": lambda path: np.load(path)["x_out"],
        "pb": lambda path: numpy_helper.to_array(onnx.load_tensor(path)),
        "safetensors": lambda path: safetensors.numpy.load_file(path)["x_out"],
        "json": lambda path: np.float32(json.loads(Path(path).read_text())["x_out"]),
        "csv": lambda path: np.loadtxt(path, np.float32, delimiter=",", skiprows=1),
        "tsv": lambda path: np.loadtxt(path, np.float32, delimiter="\t", skiprows=1),
    }
    for extension, reader in readers.items():
        command("run", saved(identity(**MATRIX)), "x.npy", "-o", f"out.{extension}")
        assert_same(reader(f"out.{extension}"), x)


def test_several_outputs_make_one_table(command):
    command("run", saved(identity(**COLUMNS)), "age=30", 'city="a, b"', "net_income=0.1", "-o", "out.csv")
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert rows == [["age_out", "city_out", "net_income_out"], ["30", "a, b", "0.1"]]


def test_a_destination_that_cannot_work_is_left_alone(refused):
    written("out.npy", "precious")
    assert "holds one value, but there are 3" in refused(COLUMNS, "--random", "-o", "out.npy")
    assert Path("out.npy").read_text() == "precious"
    assert "names no format" in refused(MATRIX, "--random", "-o", "out.xlsx")
    assert "folder does not exist" in refused(MATRIX, "--random", "-o", "absent/out.npz")


def test_damaged_files_never_crash(command):
    model = saved(identity(x=("f", ["rows", "columns"])))
    np.save("x.npy", TABLE)
    np.save("objects.npy", np.array([TABLE, TABLE[0]], object))
    np.savez_compressed("x.npz", x=TABLE)
    safetensors.numpy.save_file({"x": TABLE}, "x.safetensors")
    onnx.save_tensor(numpy_helper.from_array(TABLE), "x.pb")
    Image.effect_mandelbrot((6, 6), (-2, -1, 1, 1), 9).save("x.png")
    written("x.csv", '\ufeffa;b;"c"\n1,5;-2;1.234,25\n0,125;;6\n')
    written("x.json", json.dumps({"x": TABLE.tolist()}))
    for path in [path for path in Path().iterdir() if path.name != model]:
        for data in damaged(path.read_bytes(), 200):
            outcome = command("run", model, written(path, data), status=None)
            assert outcome.status == 0 or "error: " in outcome.err
