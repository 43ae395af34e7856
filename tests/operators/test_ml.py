import numpy as np
import onnx
import pytest
from onnx import helper

from operators.harness import Node, assert_same, ints, open_onnxruntime, open_session, sample, type_code
from sardonyx.errors import InvalidModelError

NUMBERS = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def floats(rng, *shape):
    return sample(rng, shape).ravel().tolist()


def strings(*values):
    return np.array(values, object)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, object])
def test_array_feature_extractor(dtype, rng):
    for shape in (4,), (3, 4), (2, 1, 4):
        for indices in ints(3, 0, 3), np.array(2), ints(1, 2, 0, 0).reshape(2, 2):
            Node("ArrayFeatureExtractor", 1, sample(rng, shape, dtype), indices).matches_onnxruntime()
    Node("ArrayFeatureExtractor", 1, sample(rng, (0, 4), dtype), ints(1)).gives(np.empty((0, 1), dtype))
    Node("ArrayFeatureExtractor", 1, sample(rng, (2, 4), dtype), ints(4)).fails("out of range")


@NUMBERS
def test_binarizer(dtype, rng):
    for threshold in None, -1.5, 2.0:
        x = sample(rng, (3, 7), dtype)
        Node("Binarizer", 1, x, threshold=threshold).gives((x > (threshold or 0)).astype(dtype))


@NUMBERS
def test_scaler_and_normalizer(dtype, rng):
    for shape in (5,), (3, 5):
        x = sample(rng, shape, dtype)
        for count in 1, 5:
            Node("Scaler", 1, x, offset=floats(rng, count), scale=floats(rng, count)).matches_onnxruntime()
        x[0] = 0
        for norm in None, "MAX", "L1", "L2":
            Node("Normalizer", 1, x, norm=norm).matches_onnxruntime()
    Node("Scaler", 1, x[:, :1], offset=[1.0, 2.0], scale=[1.0, 2.0]).fails("its offset has the shape")
    Node("Normalizer", 1, x[:0]).gives(np.empty((0, 5), np.float32))


@NUMBERS
def test_imputer(dtype, rng):
    is_real = np.dtype(dtype).kind == "f"
    for missing in [np.nan, 0.0, 3.0] if is_real else [0, 3]:
        for imputed in np.array([7], dtype), np.array([7, 8, 9], dtype):
            x = np.array([[missing, 1, 2], [4, missing, missing]], dtype)
            kind = "float" if is_real else "int64"
            attributes = {f"imputed_value_{kind}s": imputed.tolist(), f"replaced_value_{kind}": missing}
            Node("Imputer", 1, x, **attributes).gives(np.where(np.isin(x, [1, 2, 4]), x, imputed))
    Node("Imputer", 1, x[:, :1], **attributes).fails("its list of imputed values has the shape")
    Node("Imputer", 1, x.astype(np.int32), imputed_value_int64s=[2**40]).fails("do not fit")


@NUMBERS
def test_feature_vectorizer(dtype, rng):
    a, b = sample(rng, (3, 2), dtype), sample(rng, (3, 2, 2), dtype)
    for widths in [2, 4], [3, 1]:
        Node("FeatureVectorizer", 1, a, b, inputdimensions=widths).matches_onnxruntime()
    Node("FeatureVectorizer", 1, a[0], a[1], inputdimensions=[2, 2]).matches_onnxruntime()
    Node("FeatureVectorizer", 1, a, b, inputdimensions=[2]).fails("are not the widths of 2 inputs")


LISTS = {"floats": [np.nan, 0.0, 2.5], "int64s": [5, -1, 2**40], "strings": ["a", "", "dé"]}
GIVEN = {
    "floats": np.array([[2.5, -0.0], [7, np.nan]], np.float32),
    "int64s": ints(2**40, 0, 5, -1),
    "strings": strings("dé", "z", "a", ""),
}


@pytest.mark.parametrize("keys", LISTS)
@pytest.mark.parametrize("values", LISTS)
def test_label_encoder(keys, values):
    lists = {f"keys_{keys}": LISTS[keys], f"values_{values}": LISTS[values]}
    default = {f"default_{values[:-1]}": LISTS[values][2]}
    for attributes in lists, lists | default:
        # At version 2, ONNX Runtime does not find the NaN that the standard says it must.
        expected = Node("LabelEncoder", 4, GIVEN[keys], **attributes).onnxruntime()
        for opset in 2, 4:
            Node("LabelEncoder", opset, GIVEN[keys], **attributes).gives(*expected)


def test_label_encoder_of_tensors():
    keys, values = np.array([1, 2, 1], np.int16), np.array([0.1, 0.2, 0.3])
    lists = {"keys_tensor": keys, "values_tensor": values}
    x = np.array([1, 2, 3], np.int16)
    Node("LabelEncoder", 4, x, **lists, default_tensor=np.array([9.0])).gives(np.array([0.3, 0.2, 9.0]))
    Node("LabelEncoder", 4, x, **lists, default_tensor=ints(9)).fails("must be one float64")
    Node("LabelEncoder", 4, strings("1"), **lists).fails("it looks up int16, but its input holds string")
    Node("LabelEncoder", 4, x, keys_tensor=keys, values_int64s=[1]).fails("3 keys for 1 values")


def test_encoders_that_work_both_ways():
    for x, default in (ints(2, 0, 5, -1), {"default_string": "?"}), (GIVEN["strings"], {"default_int64": 9}):
        Node("LabelEncoder", 1, x, classes_strings=LISTS["strings"], **default).matches_onnxruntime()
        lists = {"cats_strings": LISTS["strings"], "cats_int64s": LISTS["int64s"]}
        Node("CategoryMapper", 1, x, **lists, **default).matches_onnxruntime()


@NUMBERS
def test_one_hot_encoder(dtype):
    x = np.array([[1.5, 4], [0, -2]]).astype(dtype)
    expected = np.array([[[0, 1, 0], [1, 0, 0]], [[0, 0, 1], [0, 0, 0]]], np.float32)
    Node("OneHotEncoder", 1, x, cats_int64s=[4, 1, 0]).gives(expected)
    Node("OneHotEncoder", 1, x, cats_int64s=[4, 1, 0], zeros=0).fails('"-2" is not among its categories')


def test_one_hot_encoder_of_strings_and_nan():
    Node("OneHotEncoder", 1, GIVEN["strings"], cats_strings=LISTS["strings"]).matches_onnxruntime()
    Node("OneHotEncoder", 1, np.array(np.nan), cats_int64s=[0]).gives(np.zeros(1, np.float32))


def labels(rng, count):
    if rng.random() < 0.5:
        return {"classlabels_ints": rng.permutation(9)[:count].tolist()}
    return {"classlabels_strings": list("pqrst"[:count])}


@NUMBERS
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_classifier(dtype, transform, rng):
    for classes, shape in (2, (5, 3)), (4, (3,)):
        weights = {"coefficients": floats(rng, classes, 3), "intercepts": floats(rng, classes)}
        attributes = weights | labels(rng, classes) | {"post_transform": transform}
        Node("LinearClassifier", 1, sample(rng, shape, dtype), outputs=2, **attributes).matches_onnxruntime()


def test_linear_classifier_with_one_margin(rng):
    attributes = {"coefficients": floats(rng, 3), "intercepts": [0.5], "classlabels_ints": [7, 3]}
    x = sample(rng, (9, 3))
    Node("LinearClassifier", 1, x, outputs=2, post_transform="LOGISTIC", **attributes).matches_reference()
    Node("LinearClassifier", 1, x[:0], outputs=2, **attributes).gives(ints(), np.empty((0, 2), np.float32))
    Node("LinearClassifier", 1, x[:, :2], outputs=2, **attributes).fails("has 2 features, but it takes 3")


def test_linear_regressor(rng):
    for targets, intercepts in (None, None), (1, [0.5]), (3, floats(rng, 3)):
        attributes = {"coefficients": floats(rng, targets or 1, 4), "intercepts": intercepts}
        Node("LinearRegressor", 1, sample(rng, (5, 4)), targets=targets, **attributes).matches_onnxruntime()
    Node("LinearRegressor", 1, sample(rng, (5, 4)), targets=5, **attributes).fails("do not divide")


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(kernel, rng):
    x = sample(rng, (6, 3))
    for counts in [2, 3], [1, 3, 2, 2]:
        classes, total = len(counts), sum(counts)
        pairs = classes * (classes - 1) // 2
        vectors = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0]}
        vectors["support_vectors"] = floats(rng, total, 3)
        machine = vectors | labels(rng, classes) | {"vectors_per_class": counts, "rho": floats(rng, pairs)}
        machine["coefficients"] = floats(rng, classes - 1, total)
        for extra in {}, {"prob_a": floats(rng, pairs), "prob_b": floats(rng, pairs)}:
            Node("SVMClassifier", 1, x, outputs=2, **machine, **extra).matches_onnxruntime()
        for one_class in 0, 1:
            weights = {"coefficients": floats(rng, total), "rho": [0.1], "one_class": one_class}
            Node("SVMRegressor", 1, x, n_supports=total, **vectors, **weights).matches_onnxruntime()
    for name in "rho", "coefficients", "support_vectors", "vectors_per_class", "kernel_params":
        Node("SVMClassifier", 1, x, outputs=2, **machine | {name: machine[name][1:]}).fails("its? ")


def test_support_vector_machines_without_vectors(rng):
    x, common = sample(rng, (6, 3)), {"rho": [0.25], "kernel_params": [0.0, 0.0, 0.0]}
    Node("SVMRegressor", 1, x, coefficients=floats(rng, 3), n_supports=0, **common).matches_onnxruntime()
    weights = sample(rng, (4, 3))
    attributes = common | {"coefficients": weights.ravel().tolist(), "classlabels_ints": [0, 1, 2, 3]}
    scores = x @ weights.T + 0.25
    Node("SVMClassifier", 1, x, outputs=2, **attributes).gives(scores.argmax(1), scores)


def of_map(op_type, key, value, **attributes):
    item = helper.make_tensor_type_proto(type_code(value), [])
    given = helper.make_value_info("x", helper.make_map_type_proto(type_code(key), item))
    node = helper.make_node(op_type, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    graph = helper.make_graph([node], "test", [given], [onnx.ValueInfoProto(name="y")])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


@pytest.mark.parametrize(
    ("key", "value", "given", "expected"),
    [
        (object, np.float32, {"c": 8.0, "unknown": 1.0, "a": 4.0}, [4, 0, 8]),
        (object, np.int64, {"b": 2**60}, [0, 2**60, 0]),
        (object, np.float64, {}, [0, 0, 0]),
        (np.int64, object, {7: "x"}, ["", "x", ""]),
    ],
)
def test_dict_vectorizer(key, value, given, expected):
    vocabulary = {"string_vocabulary": list("abc")} if key is object else {"int64_vocabulary": [9, 7, 8]}
    (row,) = open_session(of_map("DictVectorizer", key, value, **vocabulary)).run(None, {"x": given})
    assert_same(row, np.array([expected], value))


def test_cast_map():
    feed = {"x": {4: 1.5, 0: -2.0, 2: 3.0}}
    for cast_to in "TO_FLOAT", "TO_INT64":
        for form in "DENSE", "SPARSE":
            model = of_map("CastMap", np.int64, np.float32, cast_to=cast_to, map_form=form, max_map=6)
            assert_same(*open_session(model).run(None, feed), *open_onnxruntime(model).run(None, feed))
    session = open_session(of_map("CastMap", np.int64, object, map_form="SPARSE", max_map=3))
    assert session.run(None, {"x": {1: "2.5"}})[0].tolist() == [[0, 2.5, 0]]
    with pytest.raises(InvalidModelError, match="the key 3 is out of range"):
        session.run(None, {"x": {3: "1"}})
