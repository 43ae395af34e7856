"""Estimators and pipelines, exported by skl2onnx, must give what scikit-learn itself does."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import (
    calibration,
    cluster,
    decomposition,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union

import sardonyx

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
ROWS = RNG.standard_normal((240, 5)).astype(np.float32)
TARGET = ROWS[:, 0] + ROWS[:, 1] * ROWS[:, 2]
LABELS = {
    "two": np.where(TARGET > 0, 7, 2),
    "three": np.array(["lo", "mid", "up"])[np.digitize(TARGET, [-0.5, 0.5])],
}
# Estimators are fitted to these rows, and compared on the others.
SEEN, NEW = slice(160), slice(160, None)


def each(*estimators):
    def name(estimator):
        return "+".join(type(step).__name__ for _, step in getattr(estimator, "steps", [("", estimator)]))

    return pytest.mark.parametrize("estimator", estimators, ids=name)


def fit(estimator, rows, target=None):
    seeds = {name: 0 for name in estimator.get_params() if name.endswith("random_state")}
    return clone(estimator).set_params(**seeds).fit(rows, target)


def run(estimator, rows, **export):
    session = sardonyx.InferenceSession(to_onnx(estimator, rows[:1], **export).SerializeToString())
    return session.run(None, {session.get_inputs()[0].name: rows})


def assert_close(got, expected):
    expected = expected.toarray() if hasattr(expected, "toarray") else expected
    np.testing.assert_allclose(np.reshape(got, expected.shape), expected, rtol=1e-4, atol=1e-4)


def assert_classifies(estimator, rows, labels, scores):
    assert labels.tolist() == estimator.predict(rows).tolist()
    if isinstance(scores, list):
        assert all(list(row) == estimator.classes_.tolist() for row in scores)
        scores = [list(row.values()) for row in scores]
    assert_close(scores, estimator.predict_proba(rows))


@pytest.mark.parametrize(("classes", "zipmap"), [("two", True), ("three", True), ("three", False)])
@each(
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss"),
    svm.SVC(probability=True),
    svm.NuSVC(kernel="poly", probability=True),
    tree.DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(7),
    ensemble.ExtraTreesClassifier(7, max_depth=4),
    ensemble.GradientBoostingClassifier(n_estimators=8),
    ensemble.AdaBoostClassifier(n_estimators=4),
    ensemble.BaggingClassifier(linear_model.LogisticRegression(), 3),
    naive_bayes.GaussianNB(),
    naive_bayes.BernoulliNB(),
    make_pipeline(preprocessing.Binarizer(), naive_bayes.MultinomialNB()),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier(8, max_iter=20),
    multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
    calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(3), linear_model.LogisticRegression()),
)
def test_classifiers(estimator, classes, zipmap):
    estimator = fit(estimator, ROWS[SEEN], LABELS[classes][SEEN])
    assert_classifies(estimator, ROWS[NEW], *run(estimator, ROWS[NEW], options={"zipmap": zipmap}))


@pytest.mark.parametrize("classes", LABELS)
@each(
    svm.LinearSVC(),
    svm.SVC(),
    svm.SVC(kernel="linear"),
    svm.SVC(kernel="sigmoid"),
    linear_model.RidgeClassifier(),
)
def test_classifiers_without_probabilities(estimator, classes):
    estimator = fit(estimator, ROWS[SEEN], LABELS[classes][SEEN])
    is_kernel = isinstance(estimator, svm.SVC)
    labels, scores = run(estimator, ROWS[NEW], options={"zipmap": False} if is_kernel else None)
    assert labels.tolist() == estimator.predict(ROWS[NEW]).tolist()
    if isinstance(estimator, svm.SVC | svm.LinearSVC):
        assert_close(scores[:, 0] if classes == "two" else scores, estimator.decision_function(ROWS[NEW]))


@each(
    linear_model.LinearRegression(),
    linear_model.Ridge(),
    linear_model.ElasticNet(0.1),
    svm.SVR(),
    svm.NuSVR(kernel="poly"),
    svm.LinearSVR(),
    make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Ridge()),
    tree.DecisionTreeRegressor(),
    ensemble.RandomForestRegressor(7),
    ensemble.GradientBoostingRegressor(n_estimators=8),
    ensemble.AdaBoostRegressor(n_estimators=4),
    neighbors.KNeighborsRegressor(),
    neural_network.MLPRegressor(hidden_layer_sizes=8, max_iter=20),
    cluster.KMeans(4),
    mixture.GaussianMixture(3),
    svm.OneClassSVM(),
    ensemble.IsolationForest(n_estimators=3),
)
def test_regressors_clusters_and_outliers(estimator):
    estimator = fit(estimator, ROWS[SEEN], TARGET[SEEN])
    opsets = {"": 18, "ai.onnx.ml": 3}
    assert_close(run(estimator, ROWS[NEW], target_opset=opsets)[0], estimator.predict(ROWS[NEW]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@each(
    preprocessing.StandardScaler(),
    preprocessing.MinMaxScaler(),
    preprocessing.MaxAbsScaler(),
    preprocessing.RobustScaler(),
    preprocessing.Normalizer("l1"),
    preprocessing.Normalizer("l2"),
    decomposition.PCA(3, whiten=True),
    decomposition.TruncatedSVD(2),
    feature_selection.SelectKBest(k=2),
    make_union(preprocessing.StandardScaler(), decomposition.PCA(2)),
)
def test_transformers(estimator, dtype):
    rows = ROWS.astype(dtype)
    estimator = fit(estimator, rows[SEEN], LABELS["two"][SEEN])
    assert_close(run(estimator, rows[NEW])[0], estimator.transform(rows[NEW]))


@each(impute.SimpleImputer(), impute.SimpleImputer(strategy="median"))
def test_imputers(estimator):
    rows = np.where(ROWS > 1, np.nan, ROWS)
    estimator = fit(estimator, rows[SEEN])
    assert_close(run(estimator, rows[NEW])[0], estimator.transform(rows[NEW]))


@pytest.mark.parametrize("categories", [[3, 10, -1], ["red", "grün", "blue"]], ids=["integers", "strings"])
@each(
    preprocessing.OneHotEncoder(), preprocessing.OneHotEncoder(drop="first"), preprocessing.OrdinalEncoder()
)
def test_encoders(estimator, categories):
    rows = np.array(categories)[np.digitize(ROWS[:, :2], [-0.5, 0.5])]
    estimator = fit(estimator, rows[SEEN])
    assert_close(run(estimator, rows[NEW])[0], estimator.transform(rows[NEW]))


def test_columns_of_several_types():
    numbers, colours = (
        np.where(ROWS > 1.5, np.nan, ROWS),
        np.array(["red", "blue"], object)[(ROWS[:, 3:4] > 0) * 1],
    )
    table = np.hstack([numbers, colours])
    columns = [
        ("numbers", make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), [0, 1, 2]),
        ("colours", preprocessing.OneHotEncoder(handle_unknown="ignore"), [5]),
    ]
    pipeline = make_pipeline(ColumnTransformer(columns), linear_model.LogisticRegression())
    pipeline.fit(table[SEEN], LABELS["three"][SEEN])
    colours[-1] = table[-1, -1] = "unseen"
    types = [("numbers", FloatTensorType([None, 5])), ("colours", StringTensorType([None, 1]))]
    session = sardonyx.InferenceSession(to_onnx(pipeline, initial_types=types).SerializeToString())
    assert_classifies(
        pipeline, table[NEW], *session.run(None, {"numbers": numbers[NEW], "colours": colours[NEW]})
    )


def test_dictionaries():
    vectorizer = DictVectorizer().fit([{"a": 1.0, "b": 2.0}, {"c": 3.0}])
    types = [("x", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    session = sardonyx.InferenceSession(to_onnx(vectorizer, initial_types=types).SerializeToString())
    sample = {"c": 0.5, "a": 2.0, "unseen": 1.0}
    assert_close(session.run(None, {"x": sample})[0], vectorizer.transform([sample]))


@pytest.mark.parametrize("zipmap", [True, False])
@each(
    CountVectorizer(),
    CountVectorizer(binary=True, lowercase=False),
    TfidfVectorizer(ngram_range=(1, 3)),
    TfidfVectorizer(stop_words=["and", "it"], norm="l1"),
)
def test_texts(estimator, zipmap):
    texts = ["Fast and quiet", "It broke at once", "Quiet, solid, fast", "Slow and it broke, broke"]
    pipeline = make_pipeline(clone(estimator), linear_model.LogisticRegression()).fit(
        texts, ["good", "bad"] * 2
    )
    texts += ["very QUIET indeed, and fast and quiet", "unheard-of", ""]
    model = to_onnx(pipeline, initial_types=[("x", StringTensorType([None, 1]))], options={"zipmap": zipmap})
    session = sardonyx.InferenceSession(model.SerializeToString())
    for batch in texts, [""]:
        assert_classifies(pipeline, batch, *session.run(None, {"x": np.array(batch, object)[:, None]}))


def test_the_leaves_of_a_tree():
    fitted = fit(tree.DecisionTreeClassifier(max_depth=3), ROWS, LABELS["three"])
    *_, leaves = run(fitted, ROWS, options={"decision_leaf": True, "zipmap": False})
    np.testing.assert_array_equal(leaves.ravel(), fitted.apply(ROWS))


def test_neighbours_by_the_distance_operator():
    fitted = fit(neighbors.KNeighborsRegressor(), ROWS[SEEN], TARGET[SEEN])
    [got] = run(fitted, ROWS[NEW], options={"optim": "cdist"})
    np.testing.assert_allclose(got.ravel(), fitted.predict(ROWS[NEW]), atol=1e-5)


def test_hashed_features():
    words = np.array([["oak"], ["elm"], ["willow"], ["érable"]], object)
    hasher = FeatureHasher(8, input_type="string", dtype=np.float32).fit(words)
    [got] = run(hasher, words, initial_types=[("X", StringTensorType([None, 1]))], target_opset=17)
    np.testing.assert_array_equal(got, hasher.transform(words).toarray())
