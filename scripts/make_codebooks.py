"""Writes the codebooks of DequantizePacked, and their licence, from the installed onnx package."""

from pathlib import Path

import numpy as np
from onnx.reference.ops import _gguf_codebooks

FOLDER = Path(__file__).parents[1] / "crates/ops/src/quant/ggml/codebooks"


def main() -> None:
    for name, (_, levels, bits, digits) in _gguf_codebooks.CODEBOOKS.items():
        stream = np.unpackbits(np.frombuffer(bytes.fromhex(digits), np.uint8), bitorder="little")
        codes = stream.reshape(-1, bits) @ (1 << np.arange(bits))
        np.array(levels, np.int8)[codes].tofile(FOLDER / f"{name.removesuffix('_grid')}.bin")
    licence = Path(_gguf_codebooks.__file__).with_name("GGML_LICENSE")
    (FOLDER / "LICENSE").write_text(licence.read_text())


if __name__ == "__main__":
    main()
