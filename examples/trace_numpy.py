"""One file that takes pictures as they are stored, and gives the names of the three likeliest digits.

pip install pillow
python examples/trace_numpy.py
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import sardonyx as sx

HERE = Path(__file__).parent
CLASSIFIER = sx.load(HERE / "digits.onnx")
NAMES = np.array((HERE / "digits.txt").read_text().split())


def prepare(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """From 96x96 RGB to 8x8 grey."""
    grey = images.astype(np.float32) @ np.float32([0.299, 0.587, 0.114])
    return grey.reshape(-1, 1, 8, 12, 8, 12).mean(axis=(3, 5)) / 255


def best_three(probabilities: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
    order = np.argsort(-probabilities, axis=1)[:, :3]
    return {"names": NAMES[order], "scores": np.take_along_axis(probabilities, order, axis=1)}


def build() -> sx.Model:
    before = sx.trace_numpy(prepare, np.zeros((1, 96, 96, 3), np.uint8))
    after = sx.trace_numpy(best_three, np.zeros((1, 10), np.float32))
    return sx.compose(before, CLASSIFIER, after)


def read_picture() -> NDArray[np.uint8]:
    return np.asarray(Image.open(HERE / "seven.png").convert("RGB"))[None]


if __name__ == "__main__":
    build().save("named_digits.onnx")
    print(sx.load("named_digits.onnx").run({"images": read_picture()}))
