import pickle

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import dense_data
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.utils import estimator_checks

import separatrix as sx
from separatrix import Hyperplane, LogisticRegression, explain, to_onnx


@pytest.mark.parametrize(
    "store", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X, columns=list("abcde"))]
)
def test_a_fitted_models_weights_predict_as_it_does(store):
    X, y = dense_data()
    y = np.array(["no", "yes"])[y]
    model = LogisticRegression().fit(X, y)
    plane = Hyperplane(model.coef_, model.intercept_, model.classes_)
    np.testing.assert_allclose(plane.decision_function(store(X)), model.decision_function(X))
    assert plane.score(store(X), y) == model.score(X, y)
    assert plane.loss(store(X), y) == pytest.approx(metrics.log_loss(y, model.predict_proba(X)))


def test_zero_gives_the_first_class_in_the_order_given():
    assert Hyperplane([1, -1], 0, ("z", "a")).predict([[2, 2], [3, 2], [1, 2]]).tolist() == list(
        "zaz"
    )


@pytest.mark.parametrize(
    ("loss", "values"),
    [
        ("hinge", [3, 1, 0.5, 0]),
        ("squared_hinge", [9, 1, 0.25, 0]),
        ("modified_huber", [8, 1, 0.25, 0]),
        ("perceptron", [2, 0, 0, 0]),
        ("zero_one", [1, 1, 0, 0]),
        ("squared_error", [4.5, 0.5, 0.125, 2]),
        ("exponential", np.exp([2, 0, -0.5, -3])),
        (lambda y, score: np.abs(y - score), [3, 1, 0.5, 2]),
    ],
)
def test_losses(loss, values):
    found = Hyperplane([1]).loss([[-2], [0], [0.5], [-3]], [1, 1, 1, 0], loss, [1, 2, 3, 4])
    assert found == pytest.approx(np.average(values, weights=[1, 2, 3, 4]))


def test_distance_ignores_the_scale_of_the_weights():
    for scale in (1e-200, 1, 1e200):
        plane = Hyperplane([3 * scale, -4 * scale], 5 * scale)
        np.testing.assert_allclose(
            plane.signed_distance([[0, 0], [1, 2], [0, 5]]), [1, 0, -3], atol=1e-15
        )


def test_it_works_with_scikit_learns_tools_and_learns_nothing():
    X, y = dense_data(columns=1)
    plane = pickle.loads(pickle.dumps(clone(Hyperplane([1]))))
    assert cross_val_score(plane, X, y).mean() == pytest.approx(np.mean((X[:, 0] > 0) == y))
    assert plane.set_params(coef=[-2]).decision_function([[1]]) == -2


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_scikit_learn_checks_that_need_no_learning(check):
    check("Hyperplane", Hyperplane((1.0, 2.0)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Hyperplane([1, 2]).predict([[1]]), "expecting 2"),
        (lambda: Hyperplane([1]).predict([[np.nan]]), "NaN in column 0"),
        (lambda: Hyperplane([np.nan]).predict([[1]]), "coef contains NaN"),
        (lambda: Hyperplane([[1], [2]]).predict([[1]]), "one weight a column"),
        (lambda: Hyperplane([1], [1, 2]).predict([[1]]), "one number"),
        (lambda: Hyperplane([1], 0, (1, 1)).predict([[1]]), "two different"),
        (lambda: Hyperplane([0]).signed_distance([[1]]), "all zeros"),
        (lambda: Hyperplane([1]).loss([[1]], [-1]), "label -1"),
        (lambda: Hyperplane([1]).loss([[1]], [1], "hing"), "one of"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("classes", [("pass", "fail"), ("fail", "pass"), (1, 0), (True, False)])
def test_classes_may_come_in_either_order(classes):
    rule, X = Hyperplane([2], -2, classes=classes), np.array([[-2.0], [1], [2], [3]])
    y = np.array(classes)[[0, 0, 1, 1]]
    assert rule.predict(X).tolist() == y.tolist()  # a score of zero gives the first
    assert rule.signed_distance(X).tolist() == [-3, 0, 1, 2]
    assert rule.loss(X, y, "hinge") == 0.25
    assert explain(rule, X).scores.tolist() == [-6, 0, 2, 4]
    assert get_scorer("roc_auc")(rule, X, y) == 1
    assert (rule.decision_function(X) == X @ rule.coef_[0] + rule.intercept_).all()
    session = onnxruntime.InferenceSession(to_onnx(rule).SerializeToString())
    assert session.run(["label"], {"X": X})[0].tolist() == y.tolist()


def test_labelled_weights_meet_their_own_columns():
    rule, X = (
        Hyperplane(pd.Series({"study": 1, "sleep": 10})),
        pd.DataFrame({"sleep": [2], "study": [3]}),
    )
    assert rule.decision_function(X).tolist() == rule.decision_function([[3, 2]]).tolist() == [23]


FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "dask": lambda frame: dd.from_pandas(frame, 2),
}


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("named", [dict, pd.Series])
def test_named_weights_meet_their_own_columns(named, kind, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    X, y, plane = FRAMES[kind](frame), 1 * (frame.b > 0), Hyperplane(named({"b": 1.0, "a": 0.0}))
    sx.save(plane, tmp_path / "plane")
    for model in (plane, sx.load(tmp_path / "plane")):
        np.testing.assert_array_equal(np.asarray(model.decision_function(X)), frame.b)
        assert model.score(X, y) == model.score(frame[["b", "a"]].to_numpy(), y) == 1
    with pytest.raises(ValueError, match="names must be the same"):
        plane.predict(FRAMES[kind](frame.rename(columns={"a": "A"})))
    if kind != "dask":
        assert sx.summary(plane, X, y).accuracy == 1
        assert f"b = {frame.b[0]:.6g}" in str(sx.explain(plane, X[:1]))
