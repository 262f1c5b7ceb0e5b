import numpy as np
import pandas as pd
import pytest
from oracles import dense_data
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.utils import estimator_checks

from separatrix import RidgeClassifier, RidgeClassifierCV, explain, load, save

ALPHAS = [0.1, 10, 300]


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks([RidgeClassifierCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def labelled(kind, columns=5):
    X, y = dense_data(60, columns, classes=2 if kind == "two" else 3)
    return X, np.c_[y > 0, y < 2].astype(int) if kind == "labels" else np.array(list("abc"))[y]


@pytest.mark.parametrize("columns", [5, 90])
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize(
    ("kind", "class_weight"),
    [("two", {"a": 3}), ("three", None), ("three", "balanced"), ("labels", None)],
)
def test_it_agrees_with_scikit_learn(columns, cv, kind, class_weight):
    X, y = labelled(kind, columns)
    settings = {"cv": cv, "class_weight": class_weight, "store_cv_results": cv is None}
    theirs = linear_model.RidgeClassifierCV(ALPHAS, **settings).fit(X, y)
    for rows in (X, sparse.csr_array(X)):
        ours = RidgeClassifierCV(ALPHAS, **settings).fit(rows, y)
        assert ours.get_params() == theirs.get_params() | {"n_jobs": None}
        assert ours.alpha_ == theirs.alpha_
        assert ours.certificate_.converged
        for name in ("best_score_", "coef_", "intercept_", *["cv_results_"] * (cv is None)):
            assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9)
        np.testing.assert_array_equal(ours.classes_, theirs.classes_)
        np.testing.assert_array_equal(ours.predict(rows), theirs.predict(X))


@pytest.mark.parametrize(
    ("kind", "scoring"),
    [("two", "roc_auc"), ("two", "f1_macro"), ("three", "f1_macro"), ("labels", "f1_macro")],
)
def test_a_scorer_sees_the_true_labels_and_the_left_out_predictions(kind, scoring):
    X, y = labelled(kind)
    model = RidgeClassifierCV([2.0], scoring=scoring).fit(X, y)
    method = "decision_function" if scoring == "roc_auc" else "predict"
    left_out = cross_val_predict(RidgeClassifier(2.0), X, y, cv=LeaveOneOut(), method=method)
    metric = roc_auc_score if scoring == "roc_auc" else f1_score
    assert model.best_score_ == pytest.approx(metric(y, left_out, average="macro"))


def test_rows_and_classes_of_no_weight_are_left_out():
    X, y = labelled("three")
    kept = y != "b"
    model = RidgeClassifierCV(ALPHAS, scoring="accuracy").fit(X, y, kept * 1.0)
    wanted = RidgeClassifierCV(ALPHAS, scoring="accuracy").fit(X[kept], y[kept])
    assert (model.alpha_, model.best_score_) == (wanted.alpha_, pytest.approx(wanted.best_score_))
    np.testing.assert_array_equal(model.predict(X), wanted.predict(X))


@pytest.mark.parametrize("kind", ["two", "three", "labels"])
def test_it_is_saved_and_loaded(kind, tmp_path):
    X, y = labelled(kind)
    X = pd.DataFrame(X, columns=list("vwxyz"))
    save(model := RidgeClassifierCV().fit(X, y), tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))


def test_it_is_explained_as_its_refit_is():
    X, y = labelled("two")
    model = RidgeClassifierCV(ALPHAS).fit(X, y)
    assert str(explain(model, X[:2])) == str(
        explain(RidgeClassifier(model.alpha_).fit(X, y), X[:2])
    )
