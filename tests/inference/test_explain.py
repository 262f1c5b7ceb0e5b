import numpy as np
import pandas as pd
import pytest
from samples import customers
from saved_models import CLASSES, ESTIMATORS, NUMBERS, X
from scipy import sparse
from scipy.special import logit
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx
from separatrix import explain

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NOT_PLAIN = ("SVC", "SVR", "KNeighbors", "Hyperplane", "GridSearchCV")
LINEAR = [model for name, model in ESTIMATORS.items() if not name.startswith(NOT_PLAIN)]
LINEAR += [
    sx.SVR(kernel="linear"),
    sx.SVC(kernel="linear", probability=True),
    sx.Ridge(fit_intercept=False),
]


@pytest.mark.parametrize("model", LINEAR, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weights", [None, np.arange(45) % 4])
def test_contributions_sum_to_the_score_less_the_training_mean_s(model, store, weights, tmp_path):
    model, rows = clone(model), X + np.array([0, 3, 0])
    model.set_params(**{"class_weight": None} if hasattr(model, "class_weight") else {})
    y = (
        NUMBERS
        if not is_classifier(model)
        else NUMBERS > 0
        if isinstance(model, sx.SVC)
        else CLASSES
    )
    sx.save(model.fit(store(rows), y, sample_weight=weights), tmp_path / "m")
    score = getattr(model, "decision_function", model.predict)
    found, mean = explain(sx.load(tmp_path / "m"), store(2 * rows)), np.average(rows, 0, weights)
    np.testing.assert_allclose(
        found.contributions.sum(axis=1), score(2 * rows) - score([mean]), atol=1e-9
    )
    np.testing.assert_allclose(
        found.base + found.contributions.sum(axis=1), found.scores, atol=1e-9
    )


def test_the_mean_follows_partial_fits_and_wide_data():
    model = sx.SGDRegressor().partial_fit(X[:10], NUMBERS[:10]).partial_fit(X[10:], NUMBERS[10:])
    np.testing.assert_allclose(model.feature_means_, X.mean(axis=0))
    np.testing.assert_allclose(sx.Ridge().fit(X.T, [1, 2, 4]).feature_means_, X.mean(axis=1))


def test_levels_fold_into_their_column_and_words_are_reasons():
    frame, left, _ = customers()
    model = sx.TableModel("logistic").fit(frame, left)
    found = explain(model, frame)
    assert found.columns == ["age", "plan", "member", "joined", "comment"]
    np.testing.assert_allclose(found.scores, logit(model.predict_proba(frame)[:, 1]), atol=1e-9)
    np.testing.assert_allclose(found.to_frame().sum(axis=1) + found.base, found.scores, atol=1e-9)
    np.testing.assert_allclose(found.contributions.mean(axis=0), 0, atol=1e-9)
    row = frame[:1].assign(age=45, plan="Pro", comment="awful")
    assert {each.split(" (")[0] for each in explain(model, row).reasons(2)[0]} == {
        "plan = Pro",
        "comment has 'awful'",
    }
    assert (
        explain(model, row.assign(age=5, plan="O'Neil")).reasons(1)[0][0].startswith("age = 5 (+")
    )
    assert "reason 3" in repr(found)


def test_pipelines_baselines_and_planes_set_by_hand():
    frame = pd.DataFrame(X, columns=["a", "<b>", "c"])
    found = explain(make_pipeline(StandardScaler(), sx.LinearSVC()).fit(frame, CLASSES), frame)
    assert (found.columns, found.to_frame().shape) == (list(frame), (45, 9))
    assert "<b>" not in found._repr_html_()
    model = sx.Ridge().fit(X, NUMBERS)
    assert not explain(model, X[:1], baseline=X[:1]).contributions.any()
    assert explain(sx.Hyperplane([2, -1], 5), [[1, 1]]).contributions.tolist() == [[2, -1]]


@pytest.mark.parametrize("model", [sx.SVC(), sx.SVC(kernel="linear"), sx.KNeighborsClassifier()])
def test_other_models_are_refused(model):
    with pytest.raises(TypeError, match="needs a linear model"):
        explain(model.fit(X, CLASSES), X)
