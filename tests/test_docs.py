"""Runs every code block of the docs in order, on small substitutes for the files they name."""

import contextlib
import os
import re
import runpy
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image

import sardonyx as sx
from quantize.networks import language_model as small_text_model
from quantize.networks import pictures, residual_network, sentences
from samples import EXAMPLES, language_model, normal, parse, saved
from test_serve import serving
from test_verify import packed, zoo

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

# Other tests run these files, so a block only has to stand in one of them.
SOURCES = {
    "rust": "crates/**/*.rs",
    "cpp": "examples/*.cc",
    "java": "bindings/java/src/test/**/*.java",
    "r": "bindings/r/tests/**/*.R",
}

# These pages start with a command that builds a binding, which the binding's own test script runs.
BUILT_BY = {"c.md": ".ci/run", "java.md": "scripts/test-java", "r.md": "scripts/test-r"}


def small_model(shift=0):
    graph = """g (float[batch, 8] input) => (float[batch, 8] output) {
        h = MatMul(input, w)  features = Add(h, bias)  [activation] output = Relu(features) }"""
    return parse(graph, w=normal(8, 8), bias=normal(8) + shift)


def classifier(size=8):
    graph = f"""g (float[batch, 3, {size}, {size}] input) => (float[batch, 6] output) {{
        means = GlobalAveragePool(input)  rows = Flatten(means)  output = MatMul(rows, w) }}"""
    return parse(graph, w=normal(3, 6))


def passing_on(shape, given, result):
    return parse(f"g (float[{shape}] {given}) => (float[{shape}] {result}) {{ {result} = Abs({given}) }}")


def with_test_data(folder, model, x):
    return zoo(folder, model, ([x], list(sx.load(model).run({"input": x}).values())))


def substitutes(page):
    """Writes the files that a page takes for granted, and returns such variables."""
    shutil.copytree(EXAMPLES, "examples")
    images, x = normal(1, 3, 8, 8), normal(2, 8)
    main, pre = small_model(), passing_on("batch, 8", "raw", "pixels")
    models = {
        "resnet50": classifier(),
        "resize": passing_on("batch, 3, 8, 8", "raw", "input"),
        "custom": parse("g (float[n, 8] input) => (float[n, 8] y) { y = acme.Shift(input) }", '"acme" : 1'),
        **dict.fromkeys(["model", "main", "one", "two"], main),
        "pre": pre,
        "language_model": language_model(),
        "post": passing_on("batch, 8", "scores", "answer"),
    }
    variables = {
        "np": np,
        "sx": sx,
        "images": images,
        "x": x,
        "model": sx.load(main),
        "main": main,
        "pre": pre,
    }
    if page.name == "text.md":
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"), "tokenizer.json")
        models["model"] = passing_on("batch, length", "input_ids", "states")
        for port in *models["model"].graph.input, *models["model"].graph.output:
            port.type.tensor_type.elem_type = 7
    if page.name == "quantizing.md":
        models |= {"resnet50": residual_network(), "language_model": small_text_model()}
        variables |= {"batches": [sample["x"] for sample in pictures(8)]}
        Path("photos").mkdir()
        for seed, sample in enumerate(pictures(8)):
            pixels = sample["x"][0].transpose(1, 2, 0) * 50 + 128
            Image.fromarray(pixels.clip(0, 255).astype("u1")).save(f"photos/{seed}.png")
        np.save("tokens.npy", np.concatenate([sample["x"] for sample in sentences(12)]))
    if page.name in ("batch.md", "model-folders.md", "README.md"):
        Path("photos").mkdir()
        Image.new("RGB", (16, 16), "orange").save("photos/cat.jpg")
        Path("customers.csv").write_text("id,a,b,c,d,e,f,g,h\n007,1,2,3,4,5,6,7,8\n")
        Path("sentences.txt").write_text("A cat sits on the mat.\nHello\n")
    if page.name == "viewing.md":
        models |= {"old": classifier(), "new": classifier()}
        variables |= {"old": sx.load(main), "new": sx.load(small_model(shift=1))}
    for name, model in models.items():
        saved(model, f"{name}.onnx")
    for name in "cat.jpg", "photo.jpg":
        Image.new("RGB", (16, 16), "orange").save(name)
    np.savez("data.npz", input=normal(40, 8), labels=np.arange(40) % 8)
    Path("classes.txt").write_text("\n".join("abcdef"))
    packed(with_test_data("resnet50", classifier(), images))
    with_test_data("zoo", main, x)
    return variables


def run_in_shell(code):
    """With the installed command on the path."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    shell = ["bash", "-e", "-o", "pipefail", "-c", code]
    done = subprocess.run(shell, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, code + done.stderr
    return done.stdout


def assert_is_excerpt(shown, printed):
    """A line of `...` stands for any lines. The widths of columns do not count."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in shown.splitlines():
        assert line.strip() == "..." or " ".join(line.split()) in lines, f"{line!r} is not in:\n{printed}"


def squeezed(code):
    return "".join(re.sub(r"(?m)^use .*", "", code).split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_runs(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    variables = substitutes(page)
    blocks = re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```$", page.read_text())
    if page.name == "README.md":
        # These two build the project, so `.ci/run` gives them to its own shell.
        first, _, second, *blocks = blocks
        assert first[1].startswith("cargo run ")
        assert f"\n{second[1]}" in (ROOT / ".ci/run").read_text()
    if page.name in BUILT_BY:
        (_, command), *blocks = blocks
        assert f"\n{command.strip()}" in (ROOT / BUILT_BY[page.name]).read_text()
    printed, servers = "", contextlib.ExitStack()
    request.addfinalizer(servers.close)
    port = "8000"
    for language, code in blocks:
        # A server runs on, at a free port, until the page ends.
        for line in re.findall(r"(?m)^sardonyx serve .*", code):
            server = servers.enter_context(serving(*line.replace("--port 8000", "").split()[2:]))
            port, code = str(server.port), code.replace(line, "")
        code = code.replace("127.0.0.1:8000", f"127.0.0.1:{port}")
        if language == "python":
            exec(code, variables)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = run_in_shell(code)
        elif language in SOURCES:
            assert any(
                squeezed(code) in squeezed(path.read_text()) for path in ROOT.glob(SOURCES[language])
            ), code
        else:
            assert language == "text", code
            if page.name == "tutorial.md":
                assert_is_excerpt(code, printed)


def test_the_python_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "make_python_reference.py"))
    page = script["PAGE"].read_text("utf-8")
    assert page == script["reference"](), "run scripts/make_python_reference.py"
    # The script reads the source, so compare what it found with what Python imports.
    for name in sx.__all__:
        assert re.search(rf"(?m)^#+ (sardonyx\.)?{name}$", page), name
    for name in dir(sx.Model):
        assert name.startswith("_") or re.search(rf"(?m)^- `{name}\b", page), name


@pytest.mark.parametrize(
    ("name", "result", "printed"),
    [
        ("embed_sentences", "sentences.onnx", r"1\.00 "),
        ("fine_tune", "turned.onnx", ""),
        ("saliency", "saliency.png", ""),
        ("trace_numpy", "named_digits.onnx", "seven"),
        ("train_digits", "trained.onnx", r"(9[7-9]|100)\.\d% of the held-out"),
    ],
)
def test_an_example_runs_as_its_header_says(name, result, printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "examples")
    saved(classifier(224), "resnet18.onnx")
    lines = re.findall(r"(?m)^ *((?:python|sardonyx) .*)", (EXAMPLES / f"{name}.py").read_text())
    assert re.search(printed, run_in_shell("\n".join(lines)))
    assert Path(result).stat().st_size
