"""Writes the small models that the Java and R tests run, and the R package's sample Model Zoo folder.

    .venv/bin/python bindings/models/make.py

They are committed, so that those tests need no Python.
"""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

HERE = Path(__file__).parent
ZOO_FOLDER = HERE.parent / "r/inst/extdata/iris"

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = ["float", "double", "float16", "bool", "string", *INTEGERS]

GRAPHS = {
    "dense": """(float[batch, 3] x) => (float[batch, 2] y, int64[batch] best)
        <float[3, 2] w = {1, 2, 3, 4, 5, -6}, float[2] b = {0.5, -1}>
        { product = MatMul(x, w)  y = Add(product, b)  best = ArgMax <axis = 1, keepdims = 0> (y) }""",
    # Shows the order of the elements, which a round trip would hide.
    "layout": """(double[a, b, c] x) => (double[n] flat, double[b, c, a] rotated) <int64[1] all = {-1}>
        { flat = Reshape(x, all)  rotated = Transpose <perm = [1, 2, 0]> (x) }""",
    # Prints numbers and parses them, so that each direction is tested without the other.
    **{
        f"text_{name}": f"""({name}[n] number, string[m] text) => (string[n] printed, {name}[m] parsed)
            {{ printed = Cast <to = 8> (number)  parsed = Cast <to = {code}> (text) }}"""
        for name, code in {"int32": 6, "int64": 7, "uint64": 13}.items()
    },
    # Declares no shapes, so that it takes tensors of any rank.
    "identity": "({}) => ({}) {{ {} }}".format(
        ", ".join(f"{name}[] in_{name}" for name in TYPES),
        ", ".join(f"{name}[] out_{name}" for name in TYPES),
        " ".join(f"out_{name} = Identity(in_{name})" for name in TYPES),
    ),
    "greet": """(string[n] name) => (string[n] greeting) <string[1] hello = {"¡Hola 😀 "}>
        { greeting = StringConcat(hello, name) }""",
    "table": """(string[n, 1] size, float[n, 1] price, int64[n] count)
        => (int64[n, 1] code, float[n, 1] total) <int64[1] last = {1}> {
        code = ai.onnx.ml.LabelEncoder <keys_strings = ["small", "large"], values_int64s = [10, 20]> (size)
        counts = Cast <to = 1> (count)  column = Unsqueeze(counts, last)  total = Mul(price, column) }""",
    "containers": """(seq(float[n]) parts, map(string, float) features, optional(float[n]) maybe)
        => (float[n] joined, float[1, 2] vector, bool given, seq(float[n]) same, optional(float[n]) none) {
        joined = ConcatFromSequence <axis = 0> (parts)
        vector = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (features)
        given = OptionalHasElement(maybe)  same = Identity(parts)  none = Optional <type = float[n]> () }""",
    # Takes as long as the caller likes.
    "count": """(int64 steps) => (int64 total) <int64 zero = {0}, int64 one = {1}> {
        total = Loop(steps, "", zero) <body = step (int64 i, bool go, int64 sum) => (bool on, int64 next)
        { on = Identity(go)  next = Add(sum, one) }> }""",
    # Has the interface of ResNet-50, and gives the mean of each channel.
    "channel_means": """(float[batch, 3, 224, 224] input) => (float[batch, 3] output)
        { means = GlobalAveragePool(input)  output = Flatten(means) }""",
    "unsupported": "(float[n] x) => (float[n] y) { y = acme.Shift(x) }",
}


def write_graphs():
    for name, graph in GRAPHS.items():
        domains = {"ai.onnx.ml": 3, "acme": 1}
        opsets = "".join(
            f', "{domain}" : {version}' for domain, version in domains.items() if domain in graph
        )
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21{opsets}]> {name} {graph}')
        onnx.helper.set_model_props(model, {"purpose": "test"})
        onnx.save(model, HERE / f"{name}.onnx")


def write_classifiers():
    """One classifier twice: with the usual sequence of maps, and with tensors and test data."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    iris = load_iris()
    classifier = LogisticRegression(max_iter=1000).fit(iris.data, iris.target_names[iris.target])
    flowers = np.array([[5.0, 3.5, 1.5, 0.25], [6.0, 2.75, 4.25, 1.25], [6.5, 3.0, 5.5, 2.0]], np.float32)
    onnx.save(to_onnx(classifier, flowers, name="iris", target_opset=17), HERE / "iris_maps.onnx")
    print("scikit-learn's probabilities:", classifier.predict_proba(flowers), sep="\n")

    model = to_onnx(classifier, flowers, name="iris", target_opset=17, options={"zipmap": False})
    test_set = ZOO_FOLDER / "test_data_set_0"
    test_set.mkdir(parents=True, exist_ok=True)
    onnx.save(model, ZOO_FOLDER / "model.onnx")
    labels, probabilities = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": flowers})
    for name, array in {"input_0": flowers, "output_0": labels, "output_1": probabilities}.items():
        onnx.save_tensor(numpy_helper.from_array(array), test_set / f"{name}.pb")


if __name__ == "__main__":
    write_graphs()
    write_classifiers()
