"""Draw which pixels a classifier's answer depends on most, beside the picture itself.

pip install pillow
python examples/saliency.py saliency.png
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import sardonyx as sx

HERE = Path(__file__).parent


def saliency(model: sx.Model, image: NDArray[np.float32]) -> NDArray[np.float32]:
    """From 0 to 1, how steeply each pixel moves the logarithm of the highest probability."""
    b = sx.Builder(model)
    b.output("certainty", b.Log(b.ReduceMax(b.value(model.outputs[0].name))))
    _, gradient = b.build().grad("certainty", [model.inputs[0].name])(image)
    steepness = np.abs(gradient[0]).max(axis=0)
    return steepness / steepness.max()


if __name__ == "__main__":
    grey = np.asarray(Image.open(HERE / "seven.png").convert("L").resize((8, 8)), np.float32) / 255
    heat = saliency(sx.load(HERE / "digits.onnx"), grey[None, None])
    both = np.hstack([np.dstack([grey] * 3), np.dstack([heat, heat**2, heat**8])])
    picture = Image.fromarray((255 * both).astype(np.uint8)).resize((512, 256), Image.Resampling.NEAREST)
    picture.save(sys.argv[1] if len(sys.argv) > 1 else "saliency.png")
