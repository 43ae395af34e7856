"""`run` on folders and large tables: order, formats, kept columns and bad samples."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

from samples import assert_same, dense, identity, normal, parse, saved, written

# Enough rows for several blocks of a megabyte.
MANY = 60_000


def relu_of(x):
    return np.maximum(np.asarray(x, "f4") @ dense()[1], 0)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


@pytest.fixture
def table(command):
    saved(dense()[0])
    frame = pd.DataFrame(normal(MANY, 4), columns=list("abcd"))
    frame.insert(1, "id", [f"{row:07}" for row in range(MANY)])
    return frame


def read_results(name):
    """The ids and the matrix `y`, from any format."""
    if name.endswith("sv"):
        frame = pd.read_csv(name, sep="\t" if name.endswith("tsv") else ",", dtype={"id": str})
        return list(frame.pop("id")), frame.to_numpy()
    if name.endswith("npz"):
        return list(np.load(name)["id"]), np.load(name)["y"]
    frame = pd.read_parquet(name) if name.endswith("parquet") else pd.read_json(name, lines=True, dtype=False)
    return list(frame["id"]), np.stack(frame["y"])


@pytest.mark.parametrize(
    ("source", "result"),
    [("csv", "csv"), ("csv", "parquet"), ("parquet", "jsonl"), ("jsonl", "tsv"), ("parquet", "npz")],
)
def test_results_keep_the_order_and_the_ids(command, table, source, result):
    table = table[:9000]
    save = {"csv": table.to_csv, "parquet": table.to_parquet}.get(source)
    save(f"in.{source}", index=False) if save else table.to_json("in.jsonl", orient="records", lines=True)
    command("run", "model.onnx", f"in.{source}", "--keep", "id", "-o", f"out.{result}")
    ids, y = read_results(f"out.{result}")
    assert ids == list(table["id"])
    assert_close(y, relu_of(table[list("abcd")]))


FORMS = {
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "german": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "utf-16": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "titled": lambda text: ("Scores of May\n\n" + text + "\n\n").encode(),
    "quoted": lambda text: ('"' + text.replace(",", '","').replace("\n", '"\n"')[:-1]).encode(),
    "padded": lambda text: text.replace(",", ", ").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_large_table_as_people_save_it_gives_the_same(command, table, form):
    written("in.csv", FORMS[form](table.to_csv(index=False)))
    command("run", "model.onnx", "in.csv", "--keep", "id", "-o", "out.parquet")
    ids, y = read_results("out.parquet")
    assert ids == list(table["id"])
    assert_close(y, relu_of(table[list("abcd")]))


def test_line_breaks_in_cells_and_blank_lines_survive_the_cuts_between_blocks(command):
    texts = [f'row {row}\n"said", {"x" * (row % 90)}' for row in range(30_000)]
    pd.DataFrame({"note": texts, "x": range(30_000)}).to_csv("in.csv", index=False)
    command("run", saved(identity(x=("i8", ["n"]))), "in.csv", "--keep", "note", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").to_dict("list") == {"note": texts, "x_out": list(range(30_000))}

    values = np.where(np.arange(20_001) % 3 == 2, np.arange(20_001), np.nan)
    written("one.csv", "x\n" + "".join(f"{'' if np.isnan(value) else value}\n" for value in values))
    command("run", saved(identity(x=("f8", ["n"]))), "one.csv", "-o", "out.npy")
    assert_same(np.load("out.npy"), values)


def test_a_decimal_comma_may_first_show_late(command):
    written("in.csv", "a;b\n" + "1000;2000\n" * 150_000 + "0,5;1.234,5\n")
    command("run", saved(identity(x=("f4", ["n", 2]))), "in.csv", "-o", "out.npy")
    assert np.load("out.npy")[-2:].tolist() == [[1000, 2000], [0.5, 1234.5]]


def test_a_bad_row_stops_the_job_and_leaves_the_old_file(command, table):
    table["c"] = table["c"].astype(object)
    table.loc[50_000, "c"] = "oops"
    table.to_csv("in.csv", index=False)
    written("out.csv", "the old results")
    error = command("run", "model.onnx", "in.csv", "--keep", "id", "-o", "out.csv", status=1).err
    assert 'cannot read in.csv: row 50002, column 4: "oops" is not a number' in error
    assert Path("out.csv").read_text() == "the old results"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "model.onnx", "out.csv"]


def test_skipping_lists_each_bad_row_and_keeps_the_others(command):
    weights = normal(10, 2)
    saved(parse("g (int64[n] k) => (float[n, 2] y) { y = Gather(table, k) }", table=weights))
    written("in.csv", 'id,k\na,1\nb,x\nc,2\nd,99\ne,3,4\n"f,5\ng,6\n')
    arguments = "run", "model.onnx", "in.csv", "--keep", "id", "-o", "out.csv"
    assert "row 3" in command(*arguments, status=1).err
    outcome = command(*arguments, "--skip-errors", "--json", status=1)
    assert [message.split("row ")[1][0] for message in outcome.json["skipped"]] == list("3567")
    assert outcome.err.count("skipped: ") == 4
    ids, y = read_results("out.csv")
    assert ids == list("acg")
    assert_close(y, weights[[1, 2, 6]])


def test_rows_of_empty_cells_are_left_out_only_where_ids_show_which_row_is_which(command):
    model = saved(identity(x=("f4", ["n"])))
    written("in.csv", "id,x\na,1\n,\nb,2\n,\n,\n")
    assert command("run", model, "in.csv", "--keep", "id").out == "id,x_out\na,1.0\nb,2.0\n"
    outcome = command("run", model, "in.csv", "--skip-errors", status=1)
    assert (outcome.out, "from row 5 on the cells are empty" in outcome.err) == (
        "x_out\n1.0\nNaN\n2.0\n",
        True,
    )


def test_tables_must_agree_on_the_order_of_their_columns(command):
    run = (
        "run",
        saved(identity(x=("f4", ["n", 2]))),
        written("1.csv", "a,b\n1,2"),
        written("2.csv", "b,a\n4,3"),
    )
    assert 'it has the column "b" where 1.csv has "a"' in command(*run, status=1).err
    assert command(*run, "--column", "a", "--column", "b").out.endswith("1.csv,1.0,2.0\n2.csv,3.0,4.0\n")


def test_the_last_column_is_not_taken_for_the_models_if_it_looks_like_an_id(command):
    model = saved(identity(x=(object, ["n"])))
    written("in.csv", "number,review\n1,good\n2,bad\n")
    assert 'not kept is "number"' in command("run", model, "in.csv", "--keep", "review", status=1).err
    outcome = command("run", model, "in.csv", "--keep", "number")
    assert (outcome.out, 'gets the column "review"' in outcome.err) == ("number,x_out\n1,good\n2,bad\n", True)
    written("in.csv", "user_id,review\nu1,good\n")
    assert 'not kept is "user_id"' in command("run", model, "in.csv", "--keep", "review", status=1).err


@pytest.mark.parametrize("first", ["A,,", "#A,1,2"])
def test_a_labelled_row_is_not_taken_for_a_title(command, first):
    run = (
        "run",
        saved(identity(x=("f4", ["n", 2]))),
        written("in.csv", f"{first}\nB,3,4\nC,5,6\n"),
        "--keep",
        1,
    )
    assert "row 1 may be a header or a sample" in command(*run, status=1).err
    assert [line.split(",")[0] for line in command(*run, "--no-header").out.split()[1:]] == [
        first.split(",")[0],
        "B",
        "C",
    ]


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("in.csv", b"x\na\nZo\xeb\nb\n"),
        ("in.txt", b"a\nZo\xeb\nb\n"),
        ("in.jsonl", b'{"x": "a"}\n{"x": "Zo\xeb"}\n{"x": "b"}'),
    ],
)
def test_a_byte_that_does_not_decode_costs_one_row(command, name, contents):
    outcome = command(
        "run", saved(identity(x=(object, ["n"]))), written(name, contents), "--skip-errors", status=1
    )
    assert (outcome.out, "--encoding" in outcome.err) == ("x_out\na\nb\n", True)


def test_a_short_first_row_and_files_without_rows_cost_no_other_row(command):
    files = written("1.csv", "a,b,c\n"), written("2.csv", "1.5,2\n1.5,2,3\n4,5,6\n"), written("3.jsonl", "")
    outcome = command("run", saved(identity(x=("f4", ["n", 3]))), *files, "--skip-errors", status=1)
    assert outcome.out.split()[1:] == ["2.csv,1.5,2.0,3.0", "2.csv,4.0,5.0,6.0"]
    assert "row 1 has 2 values" in outcome.err
    assert "and skipped 1" in outcome.err


def test_columns_are_chosen_by_name_or_number(command, table):
    table[:5].to_csv("in.csv")
    chosen = [flag for name in "dcba" for flag in ("--column", name)]
    printed = command("run", "model.onnx", "in.csv", *chosen, "--keep", 1, "--keep", "a", "--json").out
    rows = [json.loads(line) for line in printed.splitlines()]
    assert [row["column_1"] for row in rows] == list("01234")
    assert_close([row["y"] for row in rows], relu_of(table[list("dcba")][:5]))
    assert 'did you mean "id"' in command("run", "model.onnx", "in.csv", "--keep", "idd", status=1).err
    assert "--column" in command("run", "model.onnx", "in.csv", "--batch-size", 2, status=1).err


def test_a_classifier_gives_its_best_classes_and_keeps_a_column_of_an_outputs_name(command):
    x, y = load_iris(return_X_y=True)
    names = np.array(["setosa", "=versicolor", "virginica"])[y]
    fitted = LogisticRegression(max_iter=500).fit(x, names)
    pd.DataFrame(x, columns=list("abcd")).assign(output_label=y).to_csv("in.csv", index=False)
    model = saved(to_onnx(fitted, x[:1].astype("f4"), target_opset=17))
    command("run", model, "in.csv", "--keep", "output_label", "--top", 2, "--batch-size", 7, "-o", "out.csv")
    results = pd.read_csv("out.csv")
    assert list(results["output_label"]) == list(y)
    # A spreadsheet must not take a label for a formula.
    expected = [f"'{name}" if name[0] == "=" else name for name in fitted.predict(x)]
    assert list(results["output_label_output"]) == list(results["label_1"]) == expected
    assert_close(results[["probability_1", "probability_2"]], -np.sort(-fitted.predict_proba(x))[:, :2])


@pytest.fixture
def photos(command):
    """Pictures of 4 by 4, by path, in the order that a job takes them."""
    names = ["photos/2.png", "photos/10.png", "photos/a/b.bmp", "photos/a/b.png", "photos/cat.png"]
    pixels = np.random.default_rng(0).integers(0, 256, (5, 4, 4, 3), "u1")
    Path("photos/a").mkdir(parents=True)
    for name, own in zip(names, pixels, strict=True):
        Image.fromarray(own).save(name)
    written("photos/.hidden.png", "")
    written("photos/list.txt", "cat")
    return dict(zip(names, pixels, strict=True))


@pytest.mark.parametrize("batch", ["n", 1, 3])
def test_a_folder_gives_a_row_for_each_picture(command, photos, batch):
    graph = f"g (float[{batch}, 3, 4, 4] x) => (float[{batch}, 6] y) {{ f = Flatten(x)  y = MatMul(f, w) }}"
    written("names.txt", "\n".join("uvwxyz"))
    model = saved(parse(graph, w=normal(48, 6)))
    outcome = command("run", model, "photos", "--top", 2, "--labels", "names.txt", "-o", "out.csv")
    assert "left out 1 file of other kinds" in outcome.err
    scores = np.stack(list(photos.values())).transpose(0, 3, 1, 2).reshape(5, -1) / 255 @ normal(48, 6)
    results = pd.read_csv("out.csv")
    assert list(results["file"]) == list(photos)
    assert_same(results[["class_1", "class_2"]].to_numpy(), np.argsort(-scores)[:, :2])
    assert list(results["label_1"]) == ["uvwxyz"[best] for best in scores.argmax(1)]
    assert_close(results["probability_1"], softmax(scores, 1).max(1))


def test_pictures_go_to_a_folder_whole_or_not_at_all(command, photos):
    model = saved(
        parse("g (float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Sub(one, x) }", one=np.ones(1, "f4"))
    )
    written("photos/z.png", Path("photos/2.png").read_bytes()[:40])
    assert "photos/z.png" in command("run", model, "photos", "-o", "out/", status=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "photos"]
    command("run", model, "photos", "-o", "out/", "--skip-errors", status=1)
    names = ["2.png", "10.png", "a/b.bmp.png", "a/b.png.png", "cat.png"]
    assert {str(path.relative_to("out")) for path in Path("out").rglob("*.*")} == set(names)
    for name, pixels in zip(names, photos.values(), strict=True):
        assert_same(np.asarray(Image.open(f"out/{name}")), 255 - pixels)


def test_results_never_replace_their_samples(command, photos, table):
    table[:3].to_csv("in.csv", index=False)
    assert (
        "the job reads it"
        in command("run", "model.onnx", "in.csv", "--keep", "id", "-o", "./in.csv", status=1).err
    )
    model = saved(identity(x=("f4", ["n", 3, 4, 4])))
    assert "the job reads it" in command("run", model, "photos", "-o", "photos", status=1).err
    for _ in range(2):
        assert "5 samples" in command("run", model, "photos", "-o", "photos/out/").err


def test_arrays_fill_several_inputs_in_turn_beside_a_shared_value(command):
    graph = "g (float[n, 2] a, float[n, 2] b, float k) => (float[n, 2] y) { d = Sub(a, b)  y = Mul(d, k) }"
    arrays = [normal(3, 2), normal(3, 2) * 2, normal(2), normal(2) * 3]
    for index, array in enumerate(arrays):
        np.save(f"{index}.npy", array)
    np.savez("both.npz", a=arrays[0], b=arrays[0] * 5)
    command(
        "run", saved(parse(graph)), "k=2", "0.npy", "1.npy", "both.npz", "2.npy", "3.npy", "-o", "out.csv"
    )
    results = pd.read_csv("out.csv")
    assert list(results.pop("file")) == ["0.npy"] * 3 + ["both.npz"] * 3 + ["2.npy"]
    assert_close(results, np.vstack([-2 * arrays[0], -8 * arrays[0], -4 * arrays[2]]))


def test_results_of_unlike_shapes_go_to_records_and_are_refused_as_one_array(command):
    rows = [[1, 2, 3], [4], [5, 6, 7], [8, 9]]
    written("in.jsonl", "".join(json.dumps({"x": row}) + "\n" for row in rows))
    model = saved(parse("g (int64[n, k] x) => (int64[n, k] y) <int64 one = {1}> { y = CumSum(x, one) }"))
    expected = [np.cumsum(row).tolist() for row in rows]
    command("run", model, "in.jsonl", "-o", "out.parquet")
    assert [row.tolist() for row in pd.read_parquet("out.parquet")["y"]] == expected
    command("run", model, "in.jsonl", "-o", "out.csv")
    assert [json.loads(cell) for cell in pd.read_csv("out.csv")["y"]] == expected
    assert ".parquet" in command("run", model, "in.jsonl", "-o", "out.npy", status=1).err


def test_a_result_without_a_batch_axis_is_one_row(command, photos):
    graph = """g (float[1, 3, 4, 4] x) => (int64[4, found] where) <float bright = {0.97}> {
        above = Greater(x, bright)  where = NonZero(above) }"""
    model = saved(parse(graph))
    rows = [json.loads(line) for line in command("run", model, "photos", "--json").out.splitlines()]
    for row, pixels in zip(rows, photos.values(), strict=True):
        x = pixels.transpose(2, 0, 1)[None] / np.float32(255)
        [expected] = onnxruntime.InferenceSession(model).run(None, {"x": x})
        assert row["where"] == (expected.tolist() if expected.size else [])


def test_a_closed_pipe_and_a_signal_leave_nothing(command, table):
    table.to_csv("in.csv", index=False)
    run = f"{sys.executable} -m sardonyx run model.onnx"
    piped = subprocess.run(
        ["bash", "-o", "pipefail", "-c", f"{run} in.csv --keep id | head -1"], capture_output=True
    )
    assert (piped.returncode, piped.stdout) == (0, b"id,y_0,y_1,y_2\n")
    with subprocess.Popen(f"{run} /dev/stdin --keep id -o out.csv".split(), stdin=subprocess.PIPE) as job:
        job.stdin.write(Path("in.csv").read_bytes())
        job.stdin.flush()
        while not any(path.stat().st_size for path in Path().glob(".sardonyx-*")):
            assert job.poll() is None
            time.sleep(0.01)
        job.terminate()
        assert job.wait() == -signal.SIGTERM
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "model.onnx"]
