"""Exports of fitted scikit-learn estimators, judged by the estimators themselves."""

from collections import Counter

import numpy as np
import pytest
import scipy.sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import LabelBinarizer, LabelEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import sardonyx as sx
from operators.harness import open_onnxruntime

from . import sklearn_cases as cases
from .judge import assert_exports
from .sklearn_cases import fitted

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

METHODS = "predict", "predict_proba", "decision_function", "transform", "score_samples", "apply"


def arrays(result):
    if isinstance(result, list | tuple):
        return [array for part in result for array in arrays(part)]
    return [result.toarray() if scipy.sparse.issparse(result) else result]


def rows(table, count):
    return table(np.random.default_rng(count), count)


def assert_agrees(function, sample, batches, **options):
    model = sx.trace_numpy(function, sample, **options)
    assert_exports(model, [([X], arrays(function(X.copy()))) for X in batches])
    return model


def assert_methods_agree(table, target, expression, **options):
    estimator = fitted(table, target, expression)
    methods = [getattr(estimator, name) for name in METHODS if hasattr(estimator, name)]
    batches = rows(table, 1), rows(table, 300)
    assert_agrees(lambda X: [method(X) for method in methods], rows(table, 6), batches, **options)


def operators(model):
    return Counter(node.op_type for node in model.to_proto().graph.node)


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: f"{case[0].__name__}-{case[2]}")
def test_an_estimator(case):
    assert_methods_agree(*case)


@pytest.mark.parametrize("opset", [13, 17])
@pytest.mark.parametrize(
    "case",
    [
        (cases.mixed, cases.names, f"make_pipeline(ColumnTransformer({cases.BY_COLUMN}), {cases.LINEAR})"),
        (cases.words, cases.names, f"make_pipeline({cases.ONE_HOT}, RandomForestClassifier(5))"),
        (cases.gaps, cases.classes, "HistGradientBoostingClassifier(max_iter=3)"),
        (cases.numbers, cases.names, "KNeighborsClassifier()"),
    ],
    ids=["columns", "forest", "boosting", "neighbors"],
)
def test_an_older_opset(case, opset):
    assert_methods_agree(*case, opset=opset)


@pytest.mark.parametrize("expression", ["StandardScaler()", "PCA(3, whiten=True)", "PowerTransformer()"])
def test_inverse_transform(expression):
    estimator = fitted(cases.numbers, cases.amount, expression)
    sample, *batches = (estimator.transform(rows(cases.numbers, count)) for count in (6, 1, 300))
    assert_agrees(estimator.inverse_transform, sample, batches)


@pytest.mark.parametrize("kind", [LabelEncoder, LabelBinarizer])
@pytest.mark.parametrize("labels", [cases.WORDS, np.array([1, 0]), np.array([3, 1, 4], np.int32)])
def test_labels_are_encoded(kind, labels):
    assert_agrees(kind().fit(labels).transform, labels, [labels[:1], np.tile(labels, 9)])


def around(thresholds):
    """The thresholds, and their neighbours in both precisions."""
    near = [thresholds, thresholds.astype(np.float32)]
    near += [np.nextafter(each, each.dtype.type(limit)) for each in near for limit in (-np.inf, np.inf)]
    return np.concatenate([*near, [np.nan]])[:, None]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trees_branch_alike_at_their_thresholds(dtype):
    X, y = np.random.default_rng(0).normal(size=(2, 200))
    X = np.append(X[1:], np.nan)[:, None]
    tree = DecisionTreeRegressor().fit(X, y)
    boosted = HistGradientBoostingRegressor(max_iter=1, max_leaf_nodes=None, min_samples_leaf=1).fit(X, y)
    splits = [tree.tree_.threshold, boosted._predictors[0][0].nodes["num_threshold"]]
    for estimator, thresholds in zip([tree, boosted], splits, strict=True):
        probes = around(thresholds[np.isfinite(thresholds)]).astype(dtype)
        assert_agrees(estimator.predict, X[:5].astype(dtype), [probes])


@pytest.mark.parametrize(
    "expression",
    [
        "RandomForestClassifier(6)",
        "GradientBoostingClassifier(n_estimators=6)",
        "HistGradientBoostingClassifier(max_iter=6)",
        "AdaBoostClassifier(n_estimators=6)",
        "BaggingClassifier(n_estimators=6, max_features=3)",
        "IsolationForest(n_estimators=6, max_features=3)",
    ],
)
def test_an_ensemble_has_one_node_for_its_trees(expression):
    estimator = fitted(cases.numbers, cases.classes, expression)
    assert operators(sx.trace_numpy(estimator.predict, rows(cases.numbers, 6)))["TreeEnsembleRegressor"] == 1


def test_one_hot_codes_stay_sparse_for_a_linear_model():
    pipeline = fitted(cases.wide_codes, cases.classes, f"make_pipeline({cases.ONE_HOT}, {cases.LINEAR})")
    found = operators(sx.trace_numpy(pipeline.predict_proba, rows(cases.wide_codes, 6)))
    assert found["LabelEncoder"] == 2
    assert not found.keys() & {"ScatterElements", "MatMul", "Gemm"}


def test_a_fitted_row_is_its_own_neighbor_far_from_the_origin():
    def far(rng, count):
        return cases.numbers(rng, count) + 1e7

    estimator = fitted(far, cases.amount, "KNeighborsRegressor(weights='distance')")
    assert_agrees(estimator.predict, rows(far, 6), [far(np.random.default_rng(0), 300)])


@pytest.mark.parametrize(
    ("table", "expression", "value", "message"),
    [
        (cases.numbers, "make_pipeline(StandardScaler(), Ridge())", np.nan, "NaN"),
        (cases.numbers, "make_pipeline(SimpleImputer(), Ridge())", np.inf, "infinity"),
        (cases.numbers, "RandomForestRegressor(2)", 1e300, "infinity"),
        (cases.words, "make_pipeline(OneHotEncoder(), Ridge())", "fir", "unknown categor"),
        (cases.codes, "make_pipeline(OrdinalEncoder(), Ridge())", -5, "unknown categor"),
    ],
)
def test_a_run_fails_where_scikit_learn_raises(table, expression, value, message):
    estimator, X = fitted(table, cases.amount, expression), table(np.random.default_rng(0), 6)
    model = sx.trace_numpy(estimator.predict, X)
    X[2, 1] = value
    session = open_onnxruntime(model.to_proto())
    for run in estimator.predict, lambda X: model.run({"X": X}), lambda X: session.run(None, {"X": X}):
        with pytest.raises(Exception, match=message):
            run(X)


def test_the_user_may_catch_a_validation_error():
    estimator = fitted(cases.numbers, cases.amount, "Ridge()")

    def predict(X):
        try:
            return estimator.predict(X)
        except ValueError:
            return np.zeros(len(X))

    assert_agrees(predict, rows(cases.numbers, 6), [rows(cases.numbers, 9), rows(cases.gaps, 9)])


def test_rows_of_labels_can_be_picked():
    estimator = fitted(cases.numbers, cases.binary, "LogisticRegression()")
    table = cases.WORDS.reshape(2, 3)
    assert_agrees(lambda X: table[estimator.predict(X)], rows(cases.numbers, 6), [rows(cases.numbers, 9)])


def test_a_transposed_matrix_times_a_vector_survives_onnx_runtimes_fusion():
    weights = np.arange(5.0)
    assert_agrees(lambda X: np.sort(X.T, 0).T @ weights, rows(cases.numbers, 6), [rows(cases.numbers, 9)])


def test_a_mistake_is_named():
    X, ridge = rows(cases.numbers, 6), fitted(cases.numbers, cases.amount, "Ridge()")
    for function, sample, message in [
        (LogisticRegression().predict, X, "not fitted"),
        (ridge.predict, X[:, :3], "X has 3 features, but Ridge was fitted with 5"),
        (ridge.predict, X[0], "a row for each sample"),
        (StandardScaler().fit_transform, X, "fit it first"),
    ]:
        with pytest.raises(sx.ExportError, match=message):
            sx.trace_numpy(function, sample)
