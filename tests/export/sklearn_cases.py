"""Tables, and the estimators that are fitted to them."""

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators

ESTIMATORS = dict(all_estimators())
WORDS = np.array(["ash", "birch", "cedar", "déodar", "elm", ""], object)


def numbers(rng, rows):
    return rng.normal(size=(rows, 5)) * [1, 2, 0.5, 1, 3]


def singles(rng, rows):
    return numbers(rng, rows).astype(np.float32)


def positive(rng, rows):
    return abs(numbers(rng, rows))


def counts(rng, rows):
    return rng.poisson(1.0, (rows, 5))


def gaps(rng, rows):
    return np.where(rng.random((rows, 5)) < 0.15, np.nan, numbers(rng, rows))


def codes(rng, rows):
    """Skewed, so that some categories are infrequent and others are new in fresh rows."""
    return rng.geometric([0.5, 0.15, 0.9], (rows, 3))


def fractions(rng, rows):
    return np.where(rng.random((rows, 3)) < 0.1, np.nan, codes(rng, rows) / [4, 1, 1])


def words(rng, rows):
    return WORDS[np.minimum(rng.geometric(0.65, (rows, 3)) - 1, 5)]


def fixed_words(rng, rows):
    return words(rng, rows).astype("U6")


def mixed(rng, rows):
    """Three columns of categories and five of numbers, with gaps in all."""
    return np.hstack([fractions(rng, rows) * [4, 1, 1], gaps(rng, rows)])


def wide_codes(rng, rows):
    return rng.integers(0, 90, (rows, 2))


def amount(X):
    X = np.vectorize(len)(X) if X.dtype.kind in "OU" else np.nan_to_num(X)
    return np.sin(X * 2.0).sum(1) + np.random.default_rng(0).normal(0, 0.3, len(X))


def classes(X, count=3):
    return np.argsort(np.argsort(amount(X))) * count // len(X)


def binary(X):
    return classes(X, 2)


def names(X):
    return WORDS[classes(X, 4)].astype(str)


def objects(X):
    return names(X).astype(object)


def amounts(X):
    return np.stack([amount(X), np.nan_to_num(X[:, 0])], 1)


def labels(X):
    return (amounts(X) > 0).astype(int)


def outputs(X):
    return np.stack([classes(X), binary(X[:, ::-1] * 2)], 1)


class Winsorizer(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.bounds_ = np.quantile(X, [0.1, 0.9], axis=0)
        return self

    def transform(self, X):
        X = X.copy()
        for column, (low, high) in enumerate(self.bounds_.T):
            X[:, column] = X[:, column].clip(low, high)
        return X


def with_ratio(X):
    return np.column_stack([X, X[:, 0] / (1 + abs(X[:, 1]))])


LINEAR, TREE = "LogisticRegression()", "DecisionTreeClassifier(max_depth=3)"
MEMBERS = f"[('linear', {LINEAR}), ('tree', {TREE}), ('bayes', GaussianNB())]"
ONE_HOT = "OneHotEncoder(handle_unknown='ignore')"
BY_COLUMN = f"[('c', {ONE_HOT}, [0, 1]), ('n', make_pipeline(SimpleImputer(), RobustScaler()), slice(3, 8))]"

# Each case is a table, a target and an expression. Every method that the estimator has is exported.
CASES = [
    (numbers, names, f"make_pipeline(Winsorizer(), FunctionTransformer(with_ratio), PCA(4), {LINEAR})"),
    (singles, binary, f"make_pipeline(StandardScaler(), PolynomialFeatures(), {LINEAR})"),
    (counts, classes, "make_pipeline(TfidfTransformer(sublinear_tf=True), MultinomialNB())"),
    (mixed, names, f"make_pipeline(ColumnTransformer({BY_COLUMN}), {LINEAR})"),
    (mixed, classes, f"make_pipeline(ColumnTransformer({BY_COLUMN}, sparse_threshold=1), SVC())"),
    (mixed, amount, f"ColumnTransformer({BY_COLUMN}, sparse_threshold=1, transformer_weights={{'c': 2}})"),
    (codes, amount, f"FeatureUnion([('a', {ONE_HOT}), ('b', MinMaxScaler())])"),
    (wide_codes, classes, f"make_pipeline({ONE_HOT}, {LINEAR})"),
    (wide_codes, amount, f"make_pipeline({ONE_HOT}, Ridge())"),
    (wide_codes, amount, f"make_pipeline({ONE_HOT}, MLPRegressor(hidden_layer_sizes=8, max_iter=5))"),
    (words, names, f"make_pipeline({ONE_HOT}, RandomForestClassifier(5))"),
    (words, names, f"make_pipeline({ONE_HOT}, BernoulliNB())"),
    (words, amount, f"make_pipeline({ONE_HOT}, MaxAbsScaler(), TruncatedSVD(3))"),
    (words, amount, f"make_pipeline({ONE_HOT}, Normalizer(), FunctionTransformer(lambda X: X.toarray()))"),
    (mixed, amount, f"ColumnTransformer([('c', {ONE_HOT}, [0]), ('m', MissingIndicator(), [3, 4])])"),
    (numbers, amount, "make_pipeline(StandardScaler(), PCA(2)).set_output(transform='pandas')"),
    (words, amount, "OneHotEncoder(handle_unknown='infrequent_if_exist', min_frequency=9, drop='first')"),
    (fixed_words, amount, "OneHotEncoder(handle_unknown='ignore', max_categories=3, sparse_output=False)"),
    (fractions, amount, "OneHotEncoder(handle_unknown='ignore', drop='if_binary', dtype=np.float32)"),
    (codes, amount, "OneHotEncoder(handle_unknown='ignore', drop='first', max_categories=1)"),
    (fractions, amount, "OrdinalEncoder(handle_unknown='use_encoded_value', unknown_value=-1)"),
    (
        fractions,
        amount,
        "OrdinalEncoder(handle_unknown='use_encoded_value', unknown_value=-1, min_frequency=9)",
    ),
    (words, amount, "make_pipeline(SimpleImputer(missing_values='', strategy='constant'), TargetEncoder())"),
    (codes, classes, "TargetEncoder()"),
    (gaps, amount, "SimpleImputer(strategy='median', add_indicator=True)"),
    (gaps, amount, "KNNImputer(weights='distance', add_indicator=True)"),
    (gaps, amount, "IterativeImputer(max_iter=2)"),
    (gaps, amount, "PowerTransformer()"),
    (gaps, amount, "QuantileTransformer(n_quantiles=20, output_distribution='normal')"),
    (numbers, amount, "KBinsDiscretizer()"),
    (numbers, amount, "SparseRandomProjection(3)"),
    (
        numbers,
        amount,
        "SparseCoder(np.random.default_rng(0).normal(size=(9, 5)), transform_n_nonzero_coefs=3)",
    ),
    (positive, amount, "NMF(3, init='nndsvda')"),
    (counts, amount, "LatentDirichletAllocation(3, max_iter=2)"),
    (positive, amount, "Nystroem('chi2', n_components=6)"),
    (numbers, amount, "Isomap()"),
    (numbers, amount, "LocallyLinearEmbedding()"),
    (singles, amount, "KMeans(4)"),
    (numbers, amount, "GaussianMixture(3)"),
    (numbers, amount, "BayesianGaussianMixture(n_components=2, covariance_type='diag')"),
    (numbers, objects, "KNeighborsClassifier()"),
    (numbers, names, "KNeighborsClassifier(weights='distance', metric='manhattan', algorithm='brute')"),
    (singles, outputs, "KNeighborsClassifier(4, algorithm='brute')"),
    (numbers, amounts, "KNeighborsRegressor(weights='distance', p=3)"),
    (numbers, amount, "KNeighborsTransformer(metric='cosine')"),
    (numbers, names, "RadiusNeighborsClassifier(2, weights='distance', outlier_label='most_frequent')"),
    (numbers, amount, "RadiusNeighborsRegressor(2)"),
    (numbers, amount, "LocalOutlierFactor(novelty=True)"),
    (numbers, names, "NearestCentroid()"),
    (numbers, binary, "GaussianProcessClassifier(optimizer=None)"),
    (numbers, names, "SVC(probability=True)"),
    (singles, binary, "NuSVC(kernel='poly', coef0=1, probability=True)"),
    (numbers, names, "SVC(kernel='linear', decision_function_shape='ovo')"),
    (numbers, amount, "SVR(kernel='sigmoid')"),
    (numbers, amount, "OneClassSVM()"),
    (singles, names, "MLPClassifier((8, 6), max_iter=20)"),
    (gaps, outputs, "DecisionTreeClassifier()"),
    (gaps, names, "RandomForestClassifier(20)"),
    (numbers, outputs, "ExtraTreesClassifier(5, min_samples_leaf=3)"),
    (counts, amounts, "RandomForestRegressor(5)"),
    (numbers, amount, "RandomForestRegressor(3, min_samples_split=1000)"),
    (numbers, amount, "RandomTreesEmbedding(4)"),
    (numbers, names, "GradientBoostingClassifier(n_estimators=8)"),
    (singles, amount, "GradientBoostingRegressor(n_estimators=8, init=Ridge())"),
    (gaps, binary, "HistGradientBoostingClassifier(max_iter=8)"),
    (
        mixed,
        names,
        "HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3, categorical_features=[0, 1])",
    ),
    (wide_codes, amount, "HistGradientBoostingRegressor(max_iter=8, categorical_features=[1])"),
    (gaps, amount, "IsolationForest(n_estimators=8, max_features=3)"),
    (numbers, names, "AdaBoostClassifier(n_estimators=5)"),
    (numbers, names, "BaggingClassifier(n_estimators=4, max_features=3, max_samples=5, n_jobs=1)"),
    (numbers, classes, "BaggingClassifier(RidgeClassifier(), 3)"),
    (numbers, names, f"VotingClassifier({MEMBERS}, weights=[1, 2, 1])"),
    (numbers, binary, f"VotingClassifier({MEMBERS}, voting='soft')"),
    (numbers, names, f"StackingClassifier({MEMBERS}, cv=2, passthrough=True)"),
    (numbers, labels, f"OneVsRestClassifier({LINEAR})"),
    (numbers, binary, f"OneVsRestClassifier({LINEAR})"),
    (numbers, names, "CalibratedClassifierCV(LinearSVC(), cv=2, method='isotonic')"),
    (numbers, binary, "CalibratedClassifierCV(GaussianNB(), cv=2, method='temperature')"),
    (numbers, names, f"GridSearchCV({LINEAR}, {{'C': [0.1, 1]}}, cv=2)"),
    (numbers, amount, "TransformedTargetRegressor(Ridge(), transformer=StandardScaler())"),
]


def fitted(table, target, expression, rows=150):
    scope = {"np": np, "make_pipeline": make_pipeline, "Winsorizer": Winsorizer, "with_ratio": with_ratio}
    estimator, X = eval(expression, ESTIMATORS | scope), table(np.random.default_rng(0), rows)
    estimator.set_params(**{name: 0 for name in estimator.get_params() if name.endswith("random_state")})
    return estimator.fit(X, target(X))
