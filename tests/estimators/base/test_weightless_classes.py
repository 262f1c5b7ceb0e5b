"""A class whose rows all have zero weight keeps its column, and changes nothing else."""

import dask.array as da
import numpy as np
import onnxruntime
import pytest
from oracles import dense_data
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, VotingClassifier

import separatrix as sx

pytestmark = pytest.mark.filterwarnings("ignore:(Perceptron|SGD).* ended worse than a constant")

IN_PARTS = [sx.LogisticRegression(), sx.LinearSVC(), sx.RidgeClassifier()]
MODELS = [
    *IN_PARTS,
    sx.LogisticRegression(multi_class="ovr", fit_intercept=False),
    sx.LogisticRegression(l1_ratio=1, warm_start=True, class_weight="balanced"),
    sx.LogisticRegressionCV([1.0], cv=2),
    sx.LinearSVC(multi_class="crammer_singer"),
    sx.SVC(),
    sx.SVC(kernel="linear"),
    sx.SVC(probability=True),
    sx.SGDClassifier(),
    sx.SGDClassifier("log_loss", average=True),
    sx.SGDClassifier("modified_huber", optimizer="adam", batch_size=4),
    sx.Perceptron(),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
each_case = pytest.mark.parametrize(
    ("classes", "kept"),
    [(3, [0, 2]), (3, [1, 2]), (4, [0, 1, 2]), (5, [1, 3]), (2, [0]), (2, [1]), (3, [1])],
)


@each_model
@each_case
def test_it_is_kept_and_never_predicted(model, classes, kept, tmp_path):
    X, y = dense_data(150, 4, classes, signal=3)
    is_kept, queries = np.isin(y, kept), np.r_[X, 1e4 * X]
    model = (
        clone(model).fit(X, y, sample_weight=1.0 * is_kept).fit(X, y, sample_weight=1.0 * is_kept)
    )
    wanted = np.full(len(queries), kept[0])
    if len(kept) > 1:
        wanted = clone(model).fit(X[is_kept], y[is_kept]).predict(queries)
    assert model.classes_.tolist() == list(range(classes))
    assert set(model.predict(queries)) <= set(kept)
    assert np.mean(model.predict(queries) == wanted) > 0.99
    assert np.isfinite(model.decision_function(queries)).all()
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(model.predict_proba(X)[:, kept].sum(axis=1), 1, atol=1e-5)
    sx.save(model, tmp_path / "saved.model")
    assert np.array_equal(sx.load(tmp_path / "saved.model").predict(X), model.predict(X))
    session = onnxruntime.InferenceSession(sx.to_onnx(model).SerializeToString())
    assert np.array_equal(session.run(["label"], {"X": X})[0], model.predict(X))


@pytest.mark.parametrize("multi_class", ["auto", "ovr"])
def test_the_other_classes_probabilities_are_as_if_it_were_absent(multi_class):
    X, y = dense_data(classes=3)
    model = sx.LogisticRegression(multi_class=multi_class)
    wanted = clone(model).fit(X[y != 1], y[y != 1]).predict_proba(X)
    for found in (
        clone(model).fit(X, y, 1.0 * (y != 1)),
        model.set_params(class_weight={1: 0}).fit(X, y),
    ):
        np.testing.assert_allclose(found.predict_proba(X)[:, [0, 2]], wanted, atol=1e-9)


@pytest.mark.parametrize("model", IN_PARTS, ids=repr)
@each_case
def test_partitions_keep_it_too(model, classes, kept):
    X, y = dense_data(300, 4, classes)
    X, y = X[np.argsort(y)], np.sort(y)  # so that whole partitions have no weight
    here, there = (
        clone(model).fit(rows, y, 1.0 * np.isin(y, kept))
        for rows in (X, da.from_array(X, (40, -1)))
    )
    assert there.classes_.tolist() == list(range(classes))
    np.testing.assert_allclose(there.decision_function(X), here.decision_function(X), atol=1e-3)


@pytest.mark.filterwarnings("ignore:Since SVC", "ignore:.*sample_weight")
@each_model
def test_ensembles_label_the_other_classes_rightly(model):
    y = np.arange(90) % 3
    X = 8 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(90, 3))
    voting = "soft" if hasattr(model, "predict_proba") else "hard"
    for ensemble in (
        VotingClassifier([("only", model)], voting=voting),
        CalibratedClassifierCV(model, cv=3),
    ):
        ensemble.fit(X, y, sample_weight=1.0 * (y != 1))
        assert ensemble.score(X[y != 1], y[y != 1]) > 0.95


@pytest.mark.parametrize(
    "model",
    [m for m in MODELS if getattr(m, "fit_intercept", True) and not hasattr(m, "cv")],
    ids=repr,
)
def test_a_bootstrap_that_draws_no_rare_row_gives_a_model(model):
    y = 1 * (np.arange(100) < 2)
    X = 6 * y[:, None] + np.random.default_rng(0).normal(size=(100, 3))
    assert BaggingClassifier(model, 20, random_state=0).fit(X, y).score(X, y) >= 0.98


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "model",
    [sx.SGDRegressor(), sx.SGDRegressor(batch_size=5, average=True), sx.SGDClassifier()],
    ids=repr,
)
def test_rows_of_no_weight_do_not_advance_the_schedule(model, method):
    X, y = dense_data(300)
    is_kept = np.arange(300) % 3 == 0
    more = {"classes": [0, 1]} if method == "partial_fit" and hasattr(model, "class_weight") else {}
    weighted = getattr(clone(model), method)(X, y, sample_weight=1.0 * is_kept, **more)
    alone = getattr(clone(model), method)(X[is_kept], y[is_kept], **more)
    assert (weighted.t_, weighted.coef_.tolist()) == (alone.t_, alone.coef_.tolist())


def test_a_batch_of_only_a_weightless_class_changes_nothing():
    X, y = dense_data(classes=3)
    model = sx.SGDClassifier(class_weight={1: 0}).partial_fit(X, y, [0, 1, 2])
    before = model.decision_function(X)
    np.testing.assert_allclose(model.partial_fit(X[y == 1], y[y == 1]).decision_function(X), before)
    assert 1 not in model.predict(X)


def test_a_summary_and_a_path_keep_it():
    X, y = dense_data(classes=3)
    weights = 1.0 * (y != 1)
    found = sx.summary(
        sx.LogisticRegression(C=np.inf).fit(X, y, weights), X, y, sample_weight=weights
    )
    assert found.p_value is None
    assert "no rows with weight" in found.notes[0]
    assert sx.logistic_path(X, y, Cs=2, sample_weight=weights).coefs.shape == (3, 5, 2)


def three_clouds():
    random, y = np.random.default_rng(0), np.arange(300) % 3
    return random.normal(size=(300, 3)) + 3 * np.eye(3)[y], y, 30 * random.normal(size=(2000, 3))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["modified_huber", "log_loss"])
def test_sgd_gives_a_weightless_class_no_probability_far_from_the_rows(loss):
    X, y, far = three_clouds()
    y[::7] = 3
    found = sx.SGDClassifier(loss).fit(X, y, sample_weight=y != 0).predict_proba(far)
    wanted = sx.SGDClassifier(loss).fit(X[y != 0], y[y != 0]).predict_proba(far)
    np.testing.assert_allclose(found, np.c_[np.zeros(len(far)), wanted], atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_partial_fit_predicts_a_class_only_once_it_has_had_weight(n_classes):
    X, y, far = three_clouds()
    X, y, model = X[y < n_classes], y[y < n_classes], sx.SGDClassifier("log_loss", alpha=0.01)
    for rows in (slice(None), y != 0, slice(None)):
        model.partial_fit(X[rows], y[rows], range(n_classes), sample_weight=y[rows] != 0)
        assert 0 not in model.predict(far)
    for _ in range(3):
        model.partial_fit(X, y)
    assert model.score(X, y) > 0.9
    assert 0 in model.partial_fit(X[:5], y[:5], sample_weight=y[:5] != 0).predict(X)
