"""SmolLM2's perplexity in 4 bits, beside that of ONNX Runtime's 4-bit quantiser."""

import argparse
import logging
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
from sklearn import datasets
from transformers import AutoTokenizer

import sardonyx as sx
from suite import Array, Feed, build_missing, read_timed_set

LENGTH, CALIBRATION, JUDGED = 256, 64, 24


def passages(text: str, count: int) -> Array:
    """Stretches of tokens from all over a text."""
    tokens = np.array(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")(text).input_ids)
    whole = tokens[: len(tokens) // LENGTH * LENGTH].reshape(-1, 1, LENGTH)
    return whole[np.random.default_rng(0).permutation(len(whole))[:count]]


def perplexity(model: sx.Model, samples: list[Feed]) -> float:
    losses = []
    for sample in samples:
        logits = model.run(sample)["logits"][0, :-1]
        shifted = logits - logits.max(-1, keepdims=True)
        chosen = np.take_along_axis(shifted, sample["input_ids"][0, 1:, None], -1)[:, 0]
        losses.append(np.log(np.exp(shifted).sum(-1)) - chosen)
    return float(np.exp(np.mean(losses)))


def with_onnxruntime(original: Path, operators: tuple[str, ...]) -> sx.Model:
    """Blocks of 32 with a float32 scale each, as ours are."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    tool = MatMulNBitsQuantizer(
        onnx.load(original), block_size=32, is_symmetric=True, op_types_to_quantize=operators
    )
    tool.process()
    return sx.load(tool.model.model)


def main() -> None:
    parser = argparse.ArgumentParser("bench/run perplexity", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    build_missing(args.suite, ["smollm2_decode"])
    original = args.suite / "smollm2_decode/model.onnx"
    blank = {
        name: past[:, :, :0] for name, past in read_timed_set(original.parent)[0].items() if "past" in name
    }

    # Calibration sees Python's help. The second text is of another kind: scikit-learn's notes on data sets.
    notes = sorted(Path(datasets.__file__).with_name("descr").glob("*.rst"))
    texts = "\n".join(sorted(set(topics.values()))), "\n".join(path.read_text("utf-8") for path in notes)
    seen, other = (
        [blank | {"input_ids": ids} for ids in passages(text, CALIBRATION + JUDGED)] for text in texts
    )
    model = sx.load(original)
    makers = {
        "float32": lambda: model,
        "sardonyx": lambda: model.quantize(seen[:CALIBRATION], "int4"),
        "sardonyx, without data": lambda: model.quantize(to="int4"),
        "ONNX Runtime": lambda: with_onnxruntime(original, ("MatMul",)),
        "ONNX Runtime, with the embedding": lambda: with_onnxruntime(original, ("MatMul", "Gather")),
    }
    print("| Weights | MB | Perplexity on text like the calibration's | On other text |")
    for label, make in makers.items():
        result = make()
        with tempfile.TemporaryDirectory() as folder:
            result.save(Path(folder, "model.onnx"), external_data=False)
            size = Path(folder, "model.onnx").stat().st_size / 1e6
        like, unlike = perplexity(result, seen[CALIBRATION:]), perplexity(result, other[:JUDGED])
        print(f"| {label} | {size:.0f} | {like:.2f} | {unlike:.2f} |", flush=True)


if __name__ == "__main__":
    main()
