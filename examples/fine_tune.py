"""Give ResNet-18 a new head, and teach that alone to tell which way a piece of a photo is turned.

    pip install scikit-learn pillow
    python examples/fine_tune.py resnet18.onnx turned.onnx

Any ImageNet classifier will do. `bench/run train` leaves a ResNet-18 in the benchmark's folder.
"""

import sys

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_sample_images

import sardonyx as sx

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def turned_pieces(count: int, size: int = 224) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    rng, photos = np.random.default_rng(0), (np.stack(load_sample_images().images) / 255 - MEAN) / DEVIATION
    turns, pieces = rng.integers(4, size=count), []
    for turn in turns:
        photo, top, left = rng.integers(np.subtract(photos.shape[:3], [0, size, size]))
        pieces.append(np.rot90(photos[photo, top : top + size, left : left + size], turn).transpose(2, 0, 1))
    return np.array(pieces, np.float32), turns


if __name__ == "__main__":
    source, target = sys.argv[1:]
    options = {"epochs": 4, "batch_size": 16, "learning_rate": 0.01, "validation": 0.2, "progress": True}
    sx.train(source, turned_pieces(200), loss="cross_entropy", head=4, **options).save(target)
