"""The share of scikit-learn's estimators that export rightly, beside skl2onnx's share.

Each is fitted to the same table and exported from a few rows. It counts if ONNX Runtime then gives what
scikit-learn gives for fresh rows, for every method in `METHODS` that the estimator has.
"""

import argparse
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import scipy.sparse
import skl2onnx
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators, get_tags

import sardonyx as sx

METHODS = {"classifier": ["predict", "predict_proba"], "regressor": ["predict"], "transformer": ["transform"]}
FEATURES, FITTED_ROWS, SAMPLE_ROWS, FRESH_ROWS = 6, 120, 8, (1, 300)
LABEL_ENCODERS = "LabelBinarizer", "LabelEncoder"
# Loose enough for float32, which many of skl2onnx's models compute in.
TOLERANCE = 1e-3

Export = Callable[[Any, list[str], np.ndarray], bytes]


def arguments(name: str, kind: str) -> dict[str, Any]:
    """What an estimator needs beyond its defaults, to be fitted to the table and to take fresh rows."""
    linear = Ridge() if kind == "regressor" else LogisticRegression()
    tree = (DecisionTreeRegressor if kind == "regressor" else DecisionTreeClassifier)(max_depth=3)
    wrappers = (
        "ClassifierChain FixedThresholdClassifier MultiOutputClassifier MultiOutputRegressor RFE RFECV "
    )
    wrappers += "OneVsOneClassifier OneVsRestClassifier OutputCodeClassifier RegressorChain SelectFromModel "
    wrappers += "SelfTrainingClassifier SequentialFeatureSelector TunedThresholdClassifierCV"
    if name in wrappers.split():
        return {"estimator": linear}
    if name.startswith(("Stacking", "Voting")):
        return {"estimators": [("linear", linear), ("tree", tree)]}
    return {
        "ColumnTransformer": {
            "transformers": [("a", StandardScaler(), [0, 1]), ("b", MinMaxScaler(), [2, 4])]
        },
        "FeatureUnion": {"transformer_list": [("a", StandardScaler()), ("b", MinMaxScaler())]},
        "GaussianRandomProjection": {"n_components": 3},
        "SparseRandomProjection": {"n_components": 3},
        "RadiusNeighborsClassifier": {"radius": 3.0},
        "RadiusNeighborsRegressor": {"radius": 3.0},
        "SelectKBest": {"k": 3},
        "SparseCoder": {"dictionary": np.linalg.qr(np.random.default_rng(0).random((FEATURES, FEATURES)))[0]},
    }.get(name, {})


def table(estimator: Any, rows: int, seed: int) -> np.ndarray:
    """Positive numbers, in the form that the estimator's tags ask for."""
    rng, tags, name = np.random.default_rng(seed), get_tags(estimator).input_tags, type(estimator).__name__
    X = rng.uniform(0.1, 3, (rows, FEATURES))
    if name in LABEL_ENCODERS:
        return X[:, 0].astype(np.int64)
    if tags.categorical:
        return X.astype(np.int64)
    if "Imputer" in name or name == "MissingIndicator":
        X[rng.random(X.shape) < 0.1] = np.nan
    if tags.pairwise:
        return X @ np.random.default_rng(0).uniform(0.1, 3, (FITTED_ROWS, FEATURES)).T
    return X[:, 0] if tags.one_d_array and not tags.two_d_array else X


def fitted(estimator: Any, kind: str) -> Any:
    tags, X = get_tags(estimator), table(estimator, FITTED_ROWS, 0)
    if type(estimator).__name__ in LABEL_ENCODERS:
        return estimator.fit(X)
    columns = np.nan_to_num(X).reshape(len(X), -1)
    y = columns[:, :3].sum(1) + np.random.default_rng(1).uniform(0, 1, len(X))
    if kind != "regressor":
        classes = 2 if tags.classifier_tags and not tags.classifier_tags.multi_class else 3
        y = np.argsort(np.argsort(y)) * classes // len(y)
    if not tags.target_tags.single_output or type(estimator).__name__ in ("CCA", "PLSCanonical", "PLSSVD"):
        y = np.stack([y, columns[:, -1]], 1)
        y = (y > np.median(y, axis=0)).astype(np.int64) if kind == "classifier" else y
    estimator.set_params(**{name: 0 for name in estimator.get_params() if name.endswith("random_state")})
    return estimator.fit(X, y)


def with_sardonyx(estimator: Any, methods: list[str], X: np.ndarray) -> bytes:
    model = sx.trace_numpy(lambda X: [getattr(estimator, method)(X) for method in methods], X)
    return model.to_proto().SerializeToString()


def with_skl2onnx(estimator: Any, methods: list[str], X: np.ndarray) -> bytes:
    """Without ZipMap where that is an option, so that probabilities are an array."""
    try:
        model = skl2onnx.to_onnx(estimator, X, options={id(estimator): {"zipmap": False}})
    except Exception:
        model = skl2onnx.to_onnx(estimator, X)
    return model.SerializeToString()


def as_array(result: Any) -> np.ndarray:
    return result.toarray() if scipy.sparse.issparse(result) else np.asarray(result)


def agrees(model: bytes, estimator: Any, methods: list[str], X: np.ndarray) -> bool:
    """Shapes and types are not compared, and outputs that no method gives are passed over."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    outputs = [np.ravel(each) for each in session.run(None, {session.get_inputs()[0].name: X})]
    # A list of arrays may be one output or several.
    outputs += [np.concatenate(outputs[start:]) for start in range(len(outputs) - 1)]

    def is_given(wanted: np.ndarray) -> bool:
        alike = (got for got in outputs if got.size == wanted.size)
        return any(np.allclose(got, wanted.ravel(), TOLERANCE, TOLERANCE, equal_nan=True) for got in alike)

    return all(is_given(as_array(getattr(estimator, method)(X.copy()))) for method in methods)


def verdict(export: Export, estimator: Any, methods: list[str]) -> tuple[str, str]:
    """The better outcome of float64 and float32 rows, with the reason for a failure."""
    outcomes = {}
    for dtype in np.float64, np.float32:
        sample, *fresh = (table(estimator, rows, rows) for rows in (SAMPLE_ROWS, *FRESH_ROWS))
        if sample.dtype.kind == "f":
            sample, *fresh = (X.astype(dtype) for X in (sample, *fresh))
        try:
            model = export(estimator, methods, sample)
            if all(agrees(model, estimator, methods, X) for X in fresh):
                return "right", ""
            outcomes["wrong"] = ""
        except Exception as error:
            outcomes.setdefault("failed", str(error).partition("\n")[0][:200])
    return max(outcomes.items())


def cases(names: list[str]) -> Iterator[tuple[str, str, Any, list[str]]]:
    """Each estimator once, as the first kind that it is. It is None if it takes no table of numbers."""
    seen = set()
    for kind, wanted in METHODS.items():
        for name, make in all_estimators(kind):
            if name in seen or (names and name not in names):
                continue
            seen.add(name)
            try:
                estimator = fitted(make(**arguments(name, kind)), kind)
                methods = [method for method in wanted if hasattr(estimator, method)]
                getattr(estimator, methods[0])(table(estimator, SAMPLE_ROWS, SAMPLE_ROWS))
            except Exception:
                estimator, methods = None, []
            yield kind, name, estimator, methods


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these estimators")
    parser.add_argument("--suite", help=argparse.SUPPRESS)
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    exporters = {"sardonyx": with_sardonyx, "skl2onnx": with_skl2onnx}
    totals, counts, left_out = Counter[str](), Counter[tuple[str, str, str]](), []
    for kind, name, estimator, methods in cases(parser.parse_args().names):
        if estimator is None:
            left_out.append(name)
            continue
        totals.update([kind, "all"])
        for exporter, export in exporters.items():
            outcome, reason = verdict(export, estimator, methods)
            counts.update([(exporter, kind, outcome), (exporter, "all", outcome)])
            if outcome != "right":
                print(f"{exporter} {outcome}: {name}  {reason}", flush=True)
    print(f"\nLeft out, as they transform no fresh rows of a table of numbers: {', '.join(left_out)}\n")
    for kind in *METHODS, "all":
        for exporter in exporters if totals[kind] else ():
            right, wrong, failed = (counts[exporter, kind, each] for each in ("right", "wrong", "failed"))
            share = f"{right:3} of {totals[kind]:3} right ({right / totals[kind]:4.0%})"
            print(f"{kind:12} {exporter}  {share}, {wrong} wrong, {failed} failed to export or to run")


if __name__ == "__main__":
    main()
