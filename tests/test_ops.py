"""Which operators there are, which a model needs, and opsets that are newer than those."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import sardonyx as sx
from operators.harness import open_onnxruntime
from samples import EXAMPLES, parse, saved

MIXED = """
g (float[2] x, bool c) => (float[2] y) {
    a = own.Twice(x)
    ["warp"] b = acme.Warp(a)
    y = If(c) <then_branch = t () => (p) { p = acme.Warp(b) }, else_branch = e () => (q) { q = Gelu(b) }>
}
<domain: "own", opset_import: ["" : 17]>
Twice (v) => (w) { w = Add(v, v) }
<domain: "own", opset_import: ["" : 17]>
Unused (v) => (w) { w = Neg(v) }
"""


def test_the_list_has_the_versions_of_the_standard(command):
    listed = {(each.domain, each.name): each.versions for each in sx.ops()}
    schemas = onnx.defs.get_all_schemas_with_history()
    for key in ("", "Resize"), ("ai.onnx.ml", "LabelEncoder"):
        assert list(listed[key]) == sorted(s.since_version for s in schemas if (s.domain, s.name) == key)
    assert ("com.microsoft", "QGemm") in listed
    assert command("ops", "--json").json["operators"] == [
        {"domain": domain or "ai.onnx", "name": name, "versions": list(versions)}
        for (domain, name), versions in listed.items()
    ]
    assert ["Abs", "1,", "6,", "13"] in [line.split() for line in command("ops").out.splitlines()]


def test_the_documented_list_is_current():
    script = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "make_operator_list.py"))
    page = script["PAGE"].read_text("utf-8")
    assert page == script["updated"](page), "run scripts/make_operator_list.py"


def test_a_model_says_what_it_needs_and_what_is_missing(command):
    path = saved(parse(MIXED, '"" : 17, "acme" : 3, "own" : 1'))
    assert sx.load(path).ops() == [
        sx.OperatorUse("", "Add", 17, "built-in", 1, ""),
        sx.OperatorUse("", "Gelu", 17, "missing", 1, ""),
        sx.OperatorUse("", "If", 17, "built-in", 1, ""),
        sx.OperatorUse("acme", "Warp", 3, "missing", 2, "warp"),
        sx.OperatorUse("own", "Twice", 1, "function", 1, ""),
    ]
    text = command("ops", path, status=1).out
    assert 'missing, first in "warp"' in text
    assert text.endswith("5 operators, 2 missing\n")
    report = command("ops", path, "--json", status=1).json
    assert report["missing"] == 2
    assert report["operators"][3] == vars(sx.load(path).ops()[3])
    assert command("ops", EXAMPLES / "digits.onnx").out.endswith("none missing\n")
    assert "absent.onnx" in command("ops", "absent.onnx", status=1).err


def test_a_newer_opset_runs_with_a_warning(command):
    model, x = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }", '"" : 99'), np.float32([1, -2])
    known = onnx.defs.onnx_opset_version()
    message = f"opset 99 of ai.onnx, but this release of sardonyx knows only those up to {known}"
    for run in (
        lambda: sx.InferenceSession(model).run(None, {"x": x})[0],
        lambda: sx.load(model).run({"x": x})["y"],
    ):
        with pytest.warns(UserWarning, match=message) as caught:
            assert run().tolist() == [-1, 2]
        assert [warning.filename for warning in caught] == [__file__]

    path = saved(model, "case/model.onnx")
    Path("case/test_data_set_0").mkdir()
    for name, array in ("input", x), ("output", -x):
        onnx.save_tensor(numpy_helper.from_array(array), f"case/test_data_set_0/{name}_0.pb")
    for arguments in ["run", path, "--random"], ["bench", path, "--runs", 1], ["verify", "case"]:
        outcome = command(*arguments, "--json")
        assert outcome.json
        assert outcome.err.count("warning: ") == outcome.err.count(message) == 1


def test_known_opsets_and_unused_domains_give_no_warning():
    opsets = f'"" : {onnx.defs.onnx_opset_version()}, "ai.onnx.ml" : 99, "acme" : 99'
    with warnings.catch_warnings(action="error"):
        sx.InferenceSession(parse("g (float x) => (float y) { y = Neg(x) }", opsets))


@pytest.mark.parametrize("call", ["com.microsoft.Gelu", "ai.onnx.ml.Binarizer"])
def test_a_domain_that_is_not_imported_has_its_newest_version(call):
    model, feed = parse(f"g (float[3] x) => (float[3] y) {{ y = {call}(x) }}"), {"x": np.float32([-2, 0, 2])}
    np.testing.assert_allclose(sx.load(model).run(feed)["y"], *open_onnxruntime(model).run(None, feed), 1e-5)
    assert any("is not imported" in str(problem) for problem in sx.load(model).problems())


def test_a_file_for_one_processor_points_to_its_original():
    graph = "g (float[1, 8, 2, 2] x) => (y) { y = com.microsoft.nchwc.ReorderInput(x) }"
    with pytest.raises(sx.UnsupportedError, match="use the original model"):
        sx.InferenceSession(parse(graph, '"" : 21, "com.microsoft.nchwc" : 1'))
