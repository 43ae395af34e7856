"""Write a small convolutional network, and train it on scikit-learn's digits.

pip install scikit-learn
python examples/train_digits.py trained.onnx
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import sardonyx as sx


def untrained() -> sx.Model:
    b, rng = sx.Builder(), np.random.default_rng(0)

    def layer(name: str, *shape: int) -> tuple[sx.Var, sx.Var]:
        weights = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)
        return b.weight(f"{name}.weight", weights), b.weight(f"{name}.bias", np.zeros(shape[0], np.float32))

    x = b.input("image", np.float32, ["batch", 1, 8, 8])
    x = b.Relu(b.Conv(x, *layer("first", 16, 1, 3, 3), pads=[1] * 4))
    x = b.Relu(b.Conv(x, *layer("second", 32, 16, 3, 3), pads=[1] * 4))
    x = b.Flatten(b.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]))
    b.output("probabilities", b.Softmax(b.Gemm(x, *layer("last", 10, 32 * 4 * 4), transB=1)))
    return b.build()


def train() -> tuple[sx.Model, float]:
    """The model, and the share of the held-out digits that it reads right."""
    rows, labels = load_digits(return_X_y=True)
    images = (rows / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    seen, unseen, answers, expected = train_test_split(images, labels, test_size=0.25, random_state=0)
    model = sx.train(untrained(), (seen, answers), loss="cross_entropy", epochs=15, learning_rate=3e-3)
    return model, float(np.mean(model(unseen).argmax(axis=1) == expected))


if __name__ == "__main__":
    model, accuracy = train()
    model.save(sys.argv[1] if len(sys.argv) > 1 else "trained.onnx")
    print(f"{accuracy:.1%} of the held-out digits are read right")
