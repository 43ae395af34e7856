"""Train the example model, and write it beside this script with a picture that it has not seen.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository, CC BY 4.0): 1,797 labelled digits of 8 by 8 pixels.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
GRAPH = """
<ir_version: 8, opset_import: ["" : 17], producer_name: "make_digits.py">
digits (float[batch, 1, 8, 8] image) => (float[batch, 10] probabilities) <float white = {1}> {
    ink = Sub(white, image)
    pixels = Flatten(ink)
    sums = Gemm(pixels, hidden_weights, hidden_bias)
    hidden = Relu(sums)
    logits = Gemm(hidden, output_weights, output_bias)
    probabilities = Softmax(logits)
}
"""


def picture(ink: NDArray[np.float64]) -> Image.Image:
    """A digit as a person would want to see it: large, and dark on white."""
    grey = np.round(255 * (1 - ink)).astype(np.uint8).reshape(8, 8)
    return Image.fromarray(grey).resize((96, 96), Image.Resampling.BICUBIC)


def shrunk(ink: NDArray[np.float64]) -> NDArray[np.float64]:
    """What is left of a digit when its picture is resized for the model."""
    return 1 - np.asarray(picture(ink).resize((8, 8), Image.Resampling.BILINEAR)).ravel() / 255


def main() -> None:
    ink, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(ink / 16, labels, random_state=0)
    network = MLPClassifier([64], max_iter=1000, random_state=0)
    network.fit([*train, *map(shrunk, train)], np.tile(train_labels, 2))
    print(f"{network.score(test, test_labels):.1%} right on {len(test)} digits that it was not trained on")

    model = onnx.parser.parse_model(GRAPH)
    model.doc_string = "Reads a handwritten digit, dark on white, with values from 0 to 1."
    for layer, weights, bias in zip(["hidden", "output"], network.coefs_, network.intercepts_, strict=True):
        for name, array in [(f"{layer}_weights", weights), (f"{layer}_bias", bias)]:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, HERE / "digits.onnx")
    picture(test[test_labels == 7][0]).save(HERE / "seven.png")
    (HERE / "digits.txt").write_text("".join(f"{name}\n" for name in NAMES))


if __name__ == "__main__":
    main()
