"""The models that the C++ tests open."""

import numpy as np
import onnx
import onnxruntime

GRAPHS = {
    "shift": """(float[batch, 2] x, float[2] w) => (float[batch, 2] y, float total) <float[2] w = {10, 20}> {
        y = Add(x, w)  total = ReduceSum <keepdims = 0> (y) }""",
    "scalar": "(float x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }",
    "count": """(int64 x) => (float y) <float zero = {0}, float one = {1}, bool yes = {1}> {
        y = Loop(x, yes, zero) <body = turn (int64 i, bool go, float a) => (bool on, float b) {
            on = Identity(go)  b = Add(a, one) }> }""",
    "classifier": """(string[n] x) => (seq(map(string, float)) y) {
        codes = ai.onnx.ml.OneHotEncoder <cats_strings = ["dog", "cat"]> (x)
        y = ai.onnx.ml.ZipMap <classlabels_strings = ["dog", "cat"]> (codes) }""",
    "join": "(seq(float[n]) x) => (float[m] y) { y = ConcatFromSequence <axis = 0> (x) }",
    "vectorise": """(map(int64, float) x) => (float[1, 3] y) {
        y = ai.onnx.ml.DictVectorizer <int64_vocabulary = [5, 6, 7]> (x) }""",
    "nibbles": """(int4[3] x) => (float[3] y, int4[3] again) <float one = {1}> {
        y = DequantizeLinear(x, one)  again = QuantizeLinear <output_dtype = 22> (y, one) }""",
    "scale": """(float[n] x) => (float[n] y) {
        extra = Constant <value = float[1] {100}> ()
        x_scaled = acme.Scale <factor = 2.0, offsets = [1.0, 2.0], unit = "metre"> (x)
        once = acme.Scale <factor = 2.0, offsets = [5.0, 6.0], unit = "metre"> (x, extra)
        y = Add(x_scaled, once) }""",
    "unscaled": "(float[n] x) => (float[n] y) { y = acme.Scale(x) }",
    "spell": """(float[1] x) => (string[2] y) {
        whole = Cast <to = 7> (x)  a = acme.Spell(x)  b = acme.Spell(whole)
        y = Concat <axis = 0> (a, b) }""",
}
HEADER = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "acme": 1], producer_name: "tests",
    model_version: 7, metadata_props: ["rate": "16000"]> g """


def write_models(folder):
    for name, graph in GRAPHS.items():
        onnx.save(onnx.parser.parse_model(HEADER + graph), folder / f"{name}.onnx")
    model = onnx.parser.parse_model(HEADER + "(float[300] x) => (float[300] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(300, 3, np.float32), "w"))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "identity.ort")
    identity = onnx.parser.parse_model(HEADER + "(int32[] x) => (int32[] y) { y = Identity(x) }")
    onnxruntime.InferenceSession(identity.SerializeToString(), options)
    (folder / "data").mkdir()
    onnx.save(model, folder / "data/external.onnx", save_as_external_data=True, location="weights.bin")
