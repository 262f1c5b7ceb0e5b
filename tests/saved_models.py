"""A small fitted model of every kind. `python -m saved_models FOLDER` saves them."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from samples import customers
from scipy import sparse
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline

import separatrix as sx

_ANGLES = np.arange(45.0)
X = np.column_stack([np.sin(_ANGLES * k) for k in (1, 2.3, 4.1)]).round(3)
NUMBERS = X @ [1, -2, 0.5] + np.cos(_ANGLES * 7) / 2
CLASSES = np.array(["a", "b", "c"])[np.digitize(NUMBERS, [-0.7, 0.7])]

ESTIMATORS = {
    "LogisticRegression": sx.LogisticRegression(class_weight={"a": 2}, bounds={0: (None, np.inf)}),
    "LinearSVC": sx.LinearSVC(),
    "SVC": sx.SVC(probability=True, random_state=np.random.RandomState(0)),
    "SVC-linear-sparse": sx.SVC(kernel="linear"),
    "RidgeClassifier": sx.RidgeClassifier(),
    "SGDClassifier": sx.SGDClassifier(loss="log_loss", optimizer="adam"),
    "Perceptron": sx.Perceptron(),
    "KNeighborsClassifier": sx.KNeighborsClassifier(),
    "Hyperplane": sx.Hyperplane([1, -2, 0.5], 0.1),
    "LinearRegression": sx.LinearRegression(),
    "Ridge": sx.Ridge(),
    "Lasso": sx.Lasso(0.1),
    "ElasticNet": sx.ElasticNet(0.1),
    "LinearSVR": sx.LinearSVR(),
    "SVR": sx.SVR(kernel="poly"),
    "SGDRegressor": sx.SGDRegressor(average=True),
    "KNeighborsRegressor-sparse": sx.KNeighborsRegressor(p=3),
    "LogisticRegressionCV": sx.LogisticRegressionCV(2, cv=StratifiedKFold(2)),
    "RidgeCV": sx.RidgeCV(),
    "LassoCV": sx.LassoCV(alphas=3),
    "ElasticNetCV": sx.ElasticNetCV(alphas=3),
    "GridSearchCV": sx.GridSearchCV(
        Pipeline([("model", sx.SVC())]), [{"model__C": [1, 2]}, {"model": [sx.LinearSVC()]}], cv=2
    ),
}
SQUARES = lambda y, s: (s - y) ** 2, lambda y, s: 2 * (s - y), lambda y, s: 2
# Format version 1 had none of these.
LATER_ESTIMATORS = {
    "PoissonRegressor": sx.PoissonRegressor(alpha=0.1),
    "GammaRegressor": sx.GammaRegressor(alpha=0.1),
    "TweedieRegressor": sx.TweedieRegressor(power=1.5, alpha=0.1),
    "HuberRegressor": sx.HuberRegressor(),
    "QuantileRegressor": sx.QuantileRegressor(alpha=0.01),
    "RidgeClassifierCV": sx.RidgeClassifierCV(),
    "OneClassSVM": sx.OneClassSVM(),
    "LinearModel": sx.LinearModel(SQUARES),
    "AdditiveClassifier-frame": sx.AdditiveClassifier(pairs=[(0, 1)]),
    "AdditiveRegressor": sx.AdditiveRegressor(pairs=[(0, 1)]),
}
TABLE_MODELS = {"TableModel-classes": ("linear-svm", 1), "TableModel-numbers": ("rbf-svm", 2)}
LATER_TABLE_MODELS = ["TableModel-additive"]
NAMES = [*ESTIMATORS, *TABLE_MODELS]


def rows_for(name):
    if name.endswith("frame"):
        return pd.DataFrame(X, columns=["u", "v", "w"])
    if not name.startswith("TableModel"):
        return sparse.csr_array(X) if name.endswith("sparse") else X
    return {
        "age": [30, None, 61.5],
        "plan": ["Pro", "básic", "New"],
        "member": [True, False, None],
        "joined": ["2020-02-29", "2021-07-04", ""],
        "comment": ["awful bat", "", "great din"],
    }


def fitted(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if name in LATER_TABLE_MODELS:
            frame, _, spend = customers(60)
            settings = {"pairs": [("age", "plan")]}
            return sx.TableModel("additive", settings=settings, cv=2).fit(frame, spend)
        if name in TABLE_MODELS:
            (kind, target), data = TABLE_MODELS[name], customers(60)
            return sx.TableModel(kind, cost=2 if target == 1 else None).fit(data[0], data[target])
        model = (ESTIMATORS | LATER_ESTIMATORS)[name]
        is_classifier = model.__sklearn_tags__().estimator_type == "classifier"
        numbers = np.exp(NUMBERS) if model.__sklearn_tags__().target_tags.positive_only else NUMBERS
        return model.fit(rows_for(name), CLASSES if is_classifier else numbers)


def outputs(model, name):
    method = next(n for n in ("predict_proba", "decision_function", "predict") if hasattr(model, n))
    return getattr(model, method)(rows_for(name))


if __name__ == "__main__":
    for name in NAMES:
        sx.save(fitted(name), Path(sys.argv[1], f"{name}.model"))
    expected = {name: outputs(sx.load(Path(sys.argv[1], f"{name}.model")), name) for name in NAMES}
    np.savez_compressed(Path(sys.argv[1], "outputs.npz"), **expected)
