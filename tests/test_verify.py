"""`sardonyx verify`, on folders and archives laid out as the Model Zoo's are."""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import sardonyx as sx
from samples import dense, identity, normal, parse, saved


def zoo(folder, model, *sets):
    """Writes a model, and a `test_data_set_N` for each pair of inputs and outputs."""
    saved(model, Path(folder, "model.onnx"))
    for number, (inputs, outputs) in enumerate(sets):
        (data := Path(folder, f"test_data_set_{number}")).mkdir()
        for role, values in [("input", inputs), ("output", outputs)]:
            for index, value in enumerate(values):
                encode = numpy_helper.from_list if isinstance(value, list) else numpy_helper.from_array
                (data / f"{role}_{index}.pb").write_bytes(encode(value).SerializeToString())
    return folder


def right(folder):
    model, w = dense()
    return zoo(folder, model, *(([x], [np.maximum(x @ w, 0)]) for x in [normal(1, 4), normal(5, 4)]))


def echoing(got, expected, folder="case"):
    """A folder whose model gives `got`."""
    return zoo(folder, identity(x=(got.dtype, None)), ([got], [expected]))


def packed(folder):
    with tarfile.open(f"{folder}.tar.gz", "w:gz") as archive:
        archive.add(folder)
    shutil.rmtree(folder)
    return f"{folder}.tar.gz"


def test_many_folders_and_archives_at_once(command):
    right("all/plain")
    Path(right("apple"), "._model.onnx").write_bytes(b"\0\5\26\7")
    shutil.move(packed("apple"), "all")
    assert command("verify", "all", Path(right("single"), "model.onnx")).out.splitlines() == [
        "PASS  all/apple.tar.gz/apple/model.onnx  (2 of 2 test sets)",
        "PASS  all/plain/model.onnx  (2 of 2 test sets)",
        "PASS  single/model.onnx  (2 of 2 test sets)",
        "3 passed, 0 failed",
    ]


def test_a_mismatch_names_the_output_the_count_and_the_worst(command):
    got, expected = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[1, 2.5, 3], [6, 5, 6]])
    assert command("verify", echoing(got, expected), right("fine"), status=1).out.splitlines() == [
        "FAIL  case/model.onnx  (0 of 1 test sets)",
        '      test_data_set_0: output "x_out" differs in 2 of 6 elements',
        "        the worst is at [1, 0]: got 4.0, expected 6.0 (off by 2.00e0, allowed 6.00e-3)",
        "PASS  fine/model.onnx  (2 of 2 test sets)",
        "1 passed, 1 failed",
    ]
    [mismatch] = command("verify", "case", "--json", status=1).json["models"][0]["sets"][0]["mismatches"]
    assert (mismatch["differing"], mismatch["worst"]["index"], mismatch["worst"]["got"]) == (2, [1, 0], 4)


@pytest.mark.parametrize(
    ("got", "expected", "flags", "passes"),
    [
        ([1000.9], [1000.0], "", True),
        ([1001.1], [1000.0], "", False),
        ([1001.1], [1000.0], "--rtol 0.01", True),
        ([1e-6], [0.0], "", False),
        ([1e-6], [0.0], "--atol 1e-5", True),
        ([1000.0014], [1000.0], "--decimal 3", True),
        ([1000.0016], [1000.0], "--decimal 3", False),
        ([1.5], [0.0], "--decimal 0", False),
        ([np.nan, np.inf, -0.0], [-np.nan, np.inf, 0.0], "", True),
        ([np.nan], [1.0], "--atol inf", False),
        ([1.0], [np.inf], "", False),
        ([np.inf], [-np.inf], "", False),
        ([1 + 1j], [1 + 1.0001j], "", True),
        ([1 + 1j], [1 - 1j], "", False),
        ([2**62], [2**62 + 1], "", False),
        ([100], [101], "--atol 1", True),
        ([True], [False], "--atol 1", False),
        (np.array(["a"], object), np.array(["b"], object), "", False),
        ([1.0], [[1.0]], "", False),
        ([1.0], np.float32([1]), "", False),
    ],
)
def test_what_counts_as_equal(command, got, expected, flags, passes):
    command("verify", echoing(np.array(got), np.array(expected)), *flags.split(), status=int(not passes))


def test_a_stated_tolerance_yields_to_the_flags(command):
    Path(echoing(np.array([1.4]), np.array([1.0])), "data.json").write_text('{"rtol": 0, "atol": 0.5}')
    command("verify", "case")
    command("verify", "case", "--atol", 0.1, status=1)


def test_sequences_are_compared_item_by_item(command):
    kind = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    a, b = normal(2), normal(3)
    zoo("case", identity(x=kind), ([[a, b]], [[a, b]]), ([[a, b]], [[a, -b]]), ([[a, b]], [[a]]))
    report = command("verify", "case", status=1).out
    assert "(1 of 3 test sets)" in report
    assert 'output "x_out[1]" differs in 3 of 3' in report
    assert "is a sequence of 2, expected a sequence of 1" in report


def test_files_match_by_number_and_skip_weights(command):
    names = [f"x{index}" for index in range(12)]
    inputs = ", ".join(f"float[1] {name}" for name in ["w", *names])
    graph = f"g ({inputs}) => (float[13] y) {{ y = Concat<axis = 0>({', '.join(names)}, w) }}"
    y = np.arange(13, dtype=np.float32)
    command("verify", zoo("case", parse(graph, w=y[12:]), (np.split(y[:12], 12), [y])))


def test_the_older_kind_is_matched_by_element_count(command):
    (model, w), x = dense(), normal(2, 4)
    zoo("old", model)
    np.savez("old/test_data_0.npz", outputs=[np.maximum(x @ w, 0).ravel()], inputs=[x.astype(np.float64)])
    assert '"y" is stored as [1, 6], and was matched to [2, 3]' in command("verify", "old").out
    np.savez("old/test_data_1.npz", inputs=[x], outputs=[x @ w])
    assert 'test_data_1.npz: output "y" differs' in command("verify", "old", status=1).out


def test_the_older_kind_may_be_a_pickled_list(command):
    arrays = np.array([normal(2), normal(3)], object)
    zoo("old", identity(a=("f", [1, 2]), b=("f", [3])))
    np.savez("old/test_data_0.npz", inputs=arrays, outputs=arrays)
    command("verify", "old")


def test_every_model_of_a_folder_is_checked(command):
    other = dense()[0]
    other.graph.node[1].op_type = "Tanh"
    onnx.save(other, Path(right("case"), "other.onnx"))
    assert command("verify", "case", status=1).out.endswith("1 passed, 1 failed\n")


def test_whatever_cannot_be_checked_is_a_failure(command):
    Path("empty").mkdir()
    Path(right("no_model"), "model.onnx").unlink()
    Path(right("no_output"), "test_data_set_1/output_0.pb").unlink()
    Path(right("pointer"), "model.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path("page.tar.gz").write_text("<!DOCTYPE html>")
    cut = Path(packed(right("cut")))
    cut.write_bytes(cut.read_bytes()[:-100])
    problems = {
        zoo("no_data", dense()[0]): "the model has no test data",
        "absent": "no such file or folder",
        "empty": "there is no .onnx file",
        "no_model": "has test data, but no .onnx file",
        "no_output": "test_data_set_1: the test set has 0 outputs, but the model has 1",
        packed("pointer"): "cannot load pointer.tar.gz/pointer/model.onnx: it is a Git LFS pointer",
        "page.tar.gz": "it is an HTML page",
        cut: "it is cut off",
    }
    for path, problem in problems.items():
        assert problem in command("verify", path, status=1).out
    assert command("verify", *problems, status=1).out.endswith("0 passed, 8 failed\n")


@pytest.mark.parametrize("place", ["int8", ".staging/new", "test_data_set_0/old"])
def test_a_model_under_another_is_checked(command, place):
    echoing(normal(2), normal(2) + 1, Path(right("case"), place))
    assert command("verify", "case", status=1).out.endswith("1 passed, 1 failed\n")
    assert len(sx.load_test_data("case")) == 2
    assert command("verify", packed("case"), status=1).out.endswith("1 passed, 1 failed\n")


@pytest.mark.parametrize("link", [os.link, lambda old, new: new.symlink_to(Path("..", *old.parts[1:]))])
def test_links_in_an_archive_are_followed(command, link):
    x = np.float32([1])
    zoo("case", parse("g (float[1] x) => (float[1] y) { y = Neg(x) }"), ([x], [-x]), ([], []))
    for name in "input_0.pb", "output_0.pb":
        link(Path("case/test_data_set_0/input_0.pb"), Path("case/test_data_set_1", name))
    assert 'test_data_set_1: output "y" differs' in command("verify", packed("case"), status=1).out


def test_nothing_at_the_path_is_left_out(command):
    shutil.move(packed(echoing(normal(2), normal(2) + 1)), right("beside"))
    shutil.make_archive(f"{right('zipped')}/more", "zip", right("more"))
    Path(right("broken"), "more").symlink_to("gone")
    Path(right("named"), "test_data_set_large").mkdir()
    Path(right("stray"), "test_data_set_0/output_0 (1).pb").touch()
    Path(right("leaving"), "more").symlink_to(Path("more").absolute())
    problems = {
        "beside": "FAIL  beside/case.tar.gz",
        "zipped": "it is a zip archive",
        "broken": "no such file",
        "named": "test_data_set_large: the test set has 0 inputs",
        "stray": "output_0 (1).pb is no input or output",
        packed("leaving"): "leaving/more points outside it",
    }
    for path, problem in problems.items():
        assert problem in command("verify", path, status=1).out


def test_an_archive_stays_inside_its_folder(command):
    with tarfile.open("climbing.tar.gz", "w:gz") as archive:
        archive.add(right("case"), "../case")
    assert "points outside it" in command("verify", "climbing.tar.gz", status=1).out


def test_python_verifies_as_the_command_does(command):
    right("all/good")
    echoing(np.float32([1, 2]), np.float32([1, 2.1]), "all/off")
    report = sx.verify("all")
    assert f"{report}\n" == command("verify", "all", status=1).out
    assert (bool(report), [model.passed for model in report.models]) == (False, [True, False])
    assert sx.verify("all/good", "all/off", atol=0.2)
    assert not sx.verify("absent")


def test_python_loads_test_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (first, _), (inputs, outputs) = sx.load_test_data(packed(right("case")))
    assert (first["x"].shape, list(inputs), list(outputs)) == ((1, 4), ["x"], ["y"])
    np.testing.assert_array_equal(outputs["y"], np.maximum(inputs["x"] @ dense()[1], 0), strict=True)
