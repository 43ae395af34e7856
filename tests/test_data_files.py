"""What `sardonyx run` reads and writes, against NumPy, Pillow, safetensors and onnx."""

import csv
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import numpy_helper
from PIL import Image, ImageOps

from samples import NUMPY_TYPES, damaged, identity, normal, saved

MATRIX = {"x": ("f", ["rows", 3])}
COLUMNS = {"age": ("q", ["n", 1]), "city": (object, ["n", 1]), "net_income": ("f", ["n"])}
TABLE = np.float32([[1.5, -2, 1234.25], [0.125, 5, 6]])


@pytest.fixture
def read(command):
    """What the arguments feed to a model with these inputs, by name."""

    def run(inputs, *arguments):
        command("run", saved(identity(**inputs)), *arguments, "-o", "out.npz")
        return {name.removesuffix("_out"): array for name, array in np.load("out.npz").items()}

    return run


@pytest.fixture
def refused(command):
    return lambda inputs, *arguments: command("run", saved(identity(**inputs)), *arguments, status=1).err


def written(name, contents):
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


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
    assert "no input is left for three.npy" in refused(inputs, *["three.npy"] * 4)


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


TABLES = {
    "plain": "1.5,-2,1234.25\n0.125,5,6\n",
    "header": "a,b,c\r\n1.5,-2,1234.25\r\n\r\n0.125,5,6",
    "title": "Measurements,,\n\na,b,c\n1.5,-2,1234.25\n0.125,5,6\n,,\n",
    "pandas": ",0,1,2\n0,1.5,-2.0,1234.25\n1,0.125,5.0,6.0\n",
    "savetxt": "# a b c\n1.5e+00 -2.0e+00 1.23425e+03\n1.25e-01 5.0e+00 6.0e+00\n",
    "german": "\ufeffa;b;c\n1,5;-2;1.234,25\n0,125;5;6\n",
    "grouped": '1.5, -2,"1,234.25"\n0.125, 5, 6\n',
    "utf16": "a\tb\tc\r\n1.5\t\u22122\t1234.25\r\n0.125\t5\t6\r\n".encode("utf-16"),
    "latin1": "größe,b,c\n1.5,-2,1234.25\n0.125,5,6\n".encode("cp1252"),
}


@pytest.mark.parametrize("style", TABLES)
def test_tables_as_people_save_them(read, style):
    assert_same(read(MATRIX, written("x.csv", TABLES[style]))["x"], TABLE)


def test_a_header_that_names_inputs_fills_them_by_column(read):
    got = read(COLUMNS, written("x.csv", 'id,Net income,city,age\n1,2.5,"Paris, TX",30\n2,NaN,007,41\n'))
    assert_same(got["age"], np.array([[30], [41]]))
    assert_same(got["net_income"], np.float32([2.5, np.nan]))
    assert got["city"].tolist() == [["Paris, TX"], ["007"]]


def test_spaces_after_the_delimiter_are_no_part_of_a_string(read):
    got = read(COLUMNS, written("x.csv", '"age", "city", "net_income"\n30, "a, b", 1\n41,  Köln, 2\n'))
    assert got["city"].tolist() == [["a, b"], ["Köln"]]


def test_a_text_file_has_a_string_on_each_line(read):
    lines = ['Well, "no".', "", "x; y, z"]
    assert read({"x": (object, ["n"])}, written("x.txt", "\r\n".join([*lines, ""])))["x"].tolist() == lines


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,,6\n", "row 2, column 2: the value is missing"),
        ("1,2,3O\n4,5,6\n", 'row 1, column 3: "3O" is not a number'),
        ("a,b,c\n#DIV/0!,2,3\n4,5,6\n", 'row 2, column 1: "#DIV/0!" is not a number'),
        ("1,2,3\n4,5,6,7\n", "row 2 has 4 values, but row 1 has 3"),
        ('1,2,"3,456"\n', "may mark decimals or thousands"),
        ("1,2,1e60\n", "outside the range of float32"),
        ("a,b,c\n", "no rows of data"),
        ("<!DOCTYPE html><html></html>", "an HTML page"),
    ],
)
def test_a_table_that_is_unclear_is_refused(refused, text, message):
    assert message in refused(MATRIX, written("x.csv", text))


def photo(width=40, height=30):
    """Smooth, so that its resizing depends little on rounding."""
    small = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(small).resize((width, height), Image.Resampling.BICUBIC)


@pytest.mark.parametrize("extension", ["png", "jpg", "bmp", "webp", "gif", "ppm"])
def test_a_picture_is_resized_as_pillow_does(read, extension):
    photo().save(path := f"photo.{extension}", quality=100, subsampling=0, lossless=True)
    expected = np.asarray(Image.open(path).convert("RGB").resize((16, 12), Image.Resampling.BILINEAR)) / 255
    got = read({"x": ("f", ["batch", 3, 12, 16])}, path)["x"]
    np.testing.assert_allclose(got, expected.transpose(2, 0, 1)[None], atol=2 / 255)


def test_a_picture_is_laid_out_and_scaled_for_the_input(read, refused):
    photo().save("photo.png")
    pixels, grey = np.asarray(photo()), np.asarray(photo().convert("L")) / 255
    assert_same(read({"x": ("B", [1, "h", "w", 3])}, "photo.png")["x"], pixels[None])
    assert read({"x": ("f", [1, 3, "h", "w"])}, "photo.png", "--dim", "h=8")["x"].shape == (1, 3, 8, 40)
    np.testing.assert_allclose(read({"x": ("f", [1, 1, 30, 40])}, "photo.png")["x"][0, 0], grey, atol=1 / 255)
    imagenet = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    for how, (mean, std) in {"imagenet": imagenet, "unit": (0, 1), "0.5:0.25": (0.5, 0.25)}.items():
        got = read({"x": ("f", [30, 40, 3])}, "photo.png", "--normalize", how)["x"]
        np.testing.assert_allclose(got, (pixels / 255 - mean) / std, atol=1e-6)
    assert "cannot fill an input of shape [rows, 3]" in refused(MATRIX, "photo.png")


def test_a_picture_is_seen_as_a_viewer_shows_it(read):
    inputs, exif = {"x": ("B", ["h", "w", 3])}, Image.Exif()
    exif[0x0112] = 6
    photo().save("turned.png", exif=exif)
    assert_same(
        read(inputs, "turned.png")["x"], np.asarray(ImageOps.exif_transpose(Image.open("turned.png")))
    )
    Image.new("RGBA", (1, 1), (10, 20, 30, 0)).save("clear.png")
    assert read(inputs, "clear.png")["x"].tolist() == [[[255, 255, 255]]]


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


def test_an_output_can_be_a_picture(command):
    photo().save("photo.png")
    command("run", saved(identity(x=("f", [1, 3, "h", "w"]))), "photo.png", "-o", "out.png")
    assert_same(np.asarray(Image.open("out.png")), np.asarray(photo()))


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
    photo(6, 6).save("x.png")
    written("x.csv", TABLES["german"])
    written("x.json", json.dumps({"x": TABLE.tolist()}))
    for path in [path for path in Path().iterdir() if path.name != model]:
        for data in damaged(path.read_bytes(), 200):
            outcome = command("run", model, written(path, data), status=None)
            assert outcome.status == 0 or "error: " in outcome.err
