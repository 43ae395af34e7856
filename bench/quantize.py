"""The error, size and speed of int8 models, beside those of NNCF and of ONNX Runtime's quantiser."""

import argparse
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
from PIL import Image, ImageOps

import sardonyx as sx
from calls import onnxruntime, seconds
from suite import Feed, build_missing

MODELS = ["resnet18_batch8", "resnet50", "dinov2_small", "minilm"]
CALIBRATION, JUDGED = 32, 100
# The order of the samples is shuffled, since neighbouring files and paragraphs are alike.
SHUFFLE = np.random.default_rng(1)


def photos(folder: Path) -> list[Feed]:
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if len(files) < CALIBRATION + JUDGED:
        raise SystemExit(f"{folder} has {len(files)} JPEG files, and {CALIBRATION + JUDGED} are needed")

    def read(path: Path) -> Feed:
        pixels = np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (224, 224))) / 255
        normalized = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {"input": np.ascontiguousarray(normalized.transpose(2, 0, 1)[None], np.float32)}

    return [read(files[at]) for at in SHUFFLE.choice(len(files), CALIBRATION + JUDGED, replace=False)]


def paragraphs() -> list[Feed]:
    """From Python's own help."""
    from transformers import AutoTokenizer

    tokenize = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    texts = sorted({text for page in topics.values() for text in page.split("\n\n") if len(text) > 300})
    chosen = SHUFFLE.choice(len(texts), CALIBRATION + JUDGED, replace=False)
    return [dict(tokenize(texts[at], truncation=True, max_length=128, return_tensors="np")) for at in chosen]


def with_sardonyx(model: onnx.ModelProto, samples: list[Feed], target: Path, is_transformer: bool) -> None:
    sx.load(model).quantize(samples, on_report=lambda _: None).save(target)


def with_nncf(model: onnx.ModelProto, samples: list[Feed], target: Path, is_transformer: bool) -> None:
    # This turns its telemetry off.
    os.environ["NNCF_CI"] = "1"
    import nncf

    nncf.disable_logging()
    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    onnx.save(nncf.quantize(model, nncf.Dataset(samples), subset_size=len(samples), model_type=kind), target)


def with_onnxruntime(model: onnx.ModelProto, samples: list[Feed], target: Path, is_transformer: bool) -> None:
    """Its guide advises dynamic quantisation for transformers."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        remaining = iter(samples)

        def get_next(self) -> Feed | None:
            return next(self.remaining, None)

    if is_transformer:
        quantization.quantize_dynamic(model, target, op_types_to_quantize=["MatMul", "Gather"])
    else:
        quantization.quantize_static(model, target, Reader())


Tool = Callable[[onnx.ModelProto, list[Feed], Path, bool], None]
TOOLS: dict[str, Tool] = {"sardonyx": with_sardonyx, "NNCF": with_nncf, "ONNX Runtime": with_onnxruntime}


def on_one_thread(path: Path) -> tuple[sx.InferenceSession, onnxruntime.InferenceSession]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    ours = sx.InferenceSession(path, sx.SessionOptions(intra_op_num_threads=1))
    return ours, onnxruntime.InferenceSession(path, options)


def judge(original: Path, quantized: Path, samples: list[Feed]) -> list[str]:
    """The error and the speed in sardonyx and in ONNX Runtime, against the float model in sardonyx."""
    reference, cells = on_one_thread(original)[0], []
    for session in on_one_thread(quantized):
        errors, speeds = [], []
        for sample in samples:
            wanted, got = (each.run(None, sample)[0] for each in (reference, session))
            errors.append(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
        for sample in samples[:20]:
            before, after = (
                seconds(lambda s=each, x=sample: s.run(None, x)) for each in (reference, session)
            )
            speeds.append(before / after)
        cells += [f"{np.mean(errors):.3f}", f"{statistics.median(speeds):.2f}x"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser("bench/run quantize", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    parser.add_argument("photos", type=Path, help="a folder of JPEG files, such as some of ImageNet")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    build_missing(args.suite, MODELS)
    pictures = photos(args.photos)
    # NNCF prints its progress, so the table waits for the end.
    rows = [["Model", "Tool", "Seconds", "Size", "Error", "Speed", "Error in ONNX Runtime", "Speed there"]]
    for name in MODELS:
        original, samples = args.suite / name / "model.onnx", paragraphs() if name == "minilm" else pictures
        for label, tool in TOOLS.items():
            model = onnx.load(original)
            if model.opset_import[0].version < 17:
                model = onnx.version_converter.convert_version(model, 17)
            with tempfile.TemporaryDirectory() as folder:
                target, size, start = Path(folder, "model.onnx"), model.ByteSize(), time.perf_counter()
                tool(model, samples[:CALIBRATION], target, "resnet" not in name)
                cells = [f"{time.perf_counter() - start:.0f}", f"{target.stat().st_size / size:.2f}"]
                cells += judge(original, target, samples[CALIBRATION:])
            rows.append([name, label, *cells])
    for row in rows:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
