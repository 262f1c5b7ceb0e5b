"""The estimators that tune themselves, against plain refits and scikit-learn's attributes."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeCV,
)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        LogisticRegressionCV(4, tol=1e-13, cv=3),
        LogisticRegressionCV(3, l1_ratios=[0, 0.5], tol=1e-13, cv=3, use_legacy_attributes=False),
        LassoCV(cv=3),
        ElasticNetCV(cv=3, l1_ratio=[0.5, 0.9], alphas=20),
        RidgeCV(),
        RidgeCV(cv=3),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def numbers(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    X *= random.random(X.shape) < 0.7
    return (
        X,
        X[:, :3] @ [2, -1, 0.5] + 7 + random.normal(size=rows),
        random.integers(0, 4, rows) / 2,
    )


def assert_same_attributes(ours, theirs, tolerance=1e-6):
    for name, expected in vars(theirs).items():
        if name.endswith("_") and name != "dual_gap_":
            found = getattr(ours, name := name.lstrip("_"))  # Deprecated ones are stored so.
            if isinstance(expected, dict):
                assert list(found) == list(expected)
                found, expected = list(found.values()), list(expected.values())
            assert np.shape(found) == np.shape(expected), name
            if name not in ("n_iter_", "solver_") and None not in np.ravel(expected).tolist():
                np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("shape", [(40, 5), (20, 60), (20, 20), (21, 20)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "sparse", "raw units", "repeats"])
def test_leave_one_out_equals_refitting(shape, fit_intercept, kind):
    (X, y, weights), alphas = numbers(*shape), [1e3, 1e-5, 0.1, 1e9]
    if kind == "raw units":
        X[:, 0] = 1.7e9 * fit_intercept + 1e6 * X[:, 0]
    if kind == "repeats":
        X[1], X[:, 1] = X[2], X[:, 2]
        X *= 100
    given = sparse.csr_array(X) if kind == "sparse" else X
    model = RidgeCV(alphas, fit_intercept=fit_intercept, store_cv_results=True).fit(
        given, y, weights
    )
    expected = np.zeros((len(y), len(alphas)))
    for row, k in np.ndindex(expected.shape):
        ridge = Ridge(alphas[k], fit_intercept=fit_intercept)
        ridge.fit(X, y, weights * (np.arange(len(y)) != row))
        expected[row, k] = weights[row] * (ridge.predict(X[[row]])[0] - y[row]) ** 2
    np.testing.assert_allclose(model.cv_results_, expected, 1e-3, 1e-6)
    assert model.alpha_ == alphas[expected.sum(axis=0).argmin()]


@pytest.mark.parametrize("shape", [(60, 5), (30, 80)])
@pytest.mark.parametrize("targets", [None, 1, 2])
@pytest.mark.parametrize(
    "settings",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 3},
    ],
)
def test_ridge_attributes(shape, targets, settings):
    X, y, weights = numbers(*shape)
    y = y if targets is None else np.c_[y, np.sin(np.arange(len(y)))][:, :targets]
    settings = settings | {"alpha_per_target": False} if targets != 2 else settings
    ours, theirs = (
        kind([10, 0.1, 300], **settings).fit(X, y, weights + 1)
        for kind in (RidgeCV, linear_model.RidgeCV)
    )
    assert_same_attributes(ours, theirs)


@pytest.mark.parametrize("shape", [(80, 12), (40, 120), (300, 560)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("ratio", [1, 0.4])
def test_each_held_out_error_is_a_cold_fit_s(shape, store, ratio):
    X, y, weights = numbers(*shape)
    X[:, 4] = X[:, 0]
    model = ElasticNetCV(l1_ratio=ratio, alphas=30, eps=0.01, cv=3).fit(store(X), y, weights)
    for k, (train, test) in enumerate(KFold(3).split(X)):
        for place in (0, 7, 16, 29):
            cold = ElasticNet(model.alphas_[place], l1_ratio=ratio)
            errors = cold.fit(X[train], y[train], weights[train]).predict(X[test]) - y[test]
            expected = np.average(errors**2, weights=weights[test])
            assert model.mse_path_[place, k] == pytest.approx(expected, rel=1e-6)
    assert model.alpha_ == model.alphas_[model.mse_path_.mean(axis=1).argmin()]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LassoCV", {"alphas": 15}),
        ("LassoCV", {"alphas": [0.1, 1, 0.01], "positive": True, "fit_intercept": False}),
        ("ElasticNetCV", {"alphas": 9, "l1_ratio": [0.2, 1]}),
        ("ElasticNetCV", {"alphas": [0.1, 1], "l1_ratio": [0.2, 0.9]}),
    ],
)
def test_lasso_attributes(name, settings):
    X, y, weights = numbers(90, 8)
    theirs = getattr(linear_model, name)(**settings, tol=1e-13, max_iter=10**5).fit(X, y, weights)
    assert_same_attributes(globals()[name](**settings).fit(X, y, weights), theirs)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    "settings", [{}, {"l1_ratios": np.array([0.1, 0.6]), "fit_intercept": False}, {"refit": False}]
)
def test_logistic_attributes(count, legacy, settings):
    X, y = make_classification(120, 5, n_informative=3, n_classes=count, random_state=0)
    settings = settings | {"Cs": [0.03, 3, 0.3], "scoring": "neg_log_loss", "tol": 1e-10, "cv": 3}
    solver = "saga" if "l1_ratios" in settings else "newton-cg"
    settings.setdefault("l1_ratios", (0.0,))
    ours, theirs = (
        kind(**settings, use_legacy_attributes=legacy, solver=solver, max_iter=10**5).fit(X, y)
        for kind in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    assert_same_attributes(ours, theirs, 1e-4)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), rel=1e-4)


@pytest.mark.parametrize("alphas", [4, [30, 0.3, 3]])
def test_logistic_alphas_are_scikit_learns(alphas):
    X, y = make_classification(120, 5, n_informative=3, random_state=0)
    settings = {"alphas": alphas, "scoring": "neg_log_loss", "tol": 1e-10, "solver": "newton-cg"}
    ours = LogisticRegressionCV(**settings, use_legacy_attributes=False).fit(X, y)
    assert_same_attributes(ours, linear_model.LogisticRegressionCV(**settings).fit(X, y), 1e-4)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_a_class_of_one_row(scoring):
    X, y = make_classification(60, 5, random_state=0)
    y[7] = -1
    model = LogisticRegressionCV(3, scoring=scoring).fit(X, y)
    assert np.isfinite(model.scores_[-1]).all()
    plain = LogisticRegression(C=model.C_[0]).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-4)


def test_constraints_go_by_column_name():
    X, y, _ = numbers(80, 4)
    frame, settings = pd.DataFrame(X, columns=list("abcd")), {"bounds": {"b": (0, None)}}
    lasso = LassoCV(**settings, offset="d", alphas=9).fit(frame, y)
    plain = Lasso(lasso.alpha_, **settings, offset="d").fit(frame, y)
    np.testing.assert_allclose(lasso.predict(frame), plain.predict(frame))
    assert LogisticRegressionCV(3, **settings).fit(frame, y > 7).coef_[0, 1] == 0


@pytest.mark.parametrize("kind", [LassoCV, RidgeCV, LogisticRegressionCV])
def test_groups_are_routed_and_bad_values_named(kind):
    (X, y, _), groups = numbers(80, 4), np.arange(80) % 6
    y = y > 7
    with sklearn.config_context(enable_metadata_routing=True):
        routed = kind(cv=GroupKFold(3)).fit(X, y, groups=groups)
    listed = kind(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert np.array_equal(routed.coef_, listed.coef_)
    X[70, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN in column 2 \(first in row 70"):
        kind(cv=3).fit(X, y)


@pytest.mark.parametrize(
    "model",
    [RidgeCV([0, 1]), RidgeCV([]), LassoCV(alphas=[-1]), LogisticRegressionCV(l1_ratios=[2])],
)
def test_bad_grids(model):
    X, y, _ = numbers(30, 3)
    with pytest.raises(ValueError, match="must be a list of numbers"):
        model.fit(X, y > 7)


def test_edges(capsys):
    X, y, _ = numbers(80, 4)
    assert LassoCV(alphas=[0.5, 1, 2], verbose=1).fit(X, y).edges_ == {"alpha": "least"}
    assert "alpha=0.5 is the least" in capsys.readouterr().err


def test_scorers_that_need_a_positive_class_or_take_no_weights():
    X, y, weights = numbers(80, 4)
    named, coded = (
        LogisticRegressionCV(3, scoring="f1").fit(X, each)
        for each in (np.where(y > 7, "b", "a"), y > 7)
    )
    assert np.array_equal(named.scores_["b"], coded.scores_[True])
    with pytest.warns(UserWarning, match="unweighted"):
        assert RidgeCV(cv=3, scoring="neg_max_error").fit(X, y, weights).best_score_ < 0


def test_leave_one_out_ignores_the_target_s_level_even_for_a_lone_flag():
    X, y, _ = numbers(40, 4)
    X[:, 3] = np.arange(40) == 9
    low, high = (RidgeCV([1e-10]).fit(X, y + level).best_score_ for level in (0, 1000))
    assert high == pytest.approx(low, rel=1e-2)


@pytest.mark.parametrize("seed", [62, 338, 362])
def test_a_multinomial_l1_path_converges_on_wide_raw_columns(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(50, 450))
    scores = X[:, :3].sum(axis=1) + random.normal(size=50) * random.choice([0, 1])
    X, y = (
        (X + 3) * 10 ** random.uniform(-2, 5, 450),
        np.digitize(scores, np.quantile(scores, [1 / 3, 2 / 3])),
    )
    model = LogisticRegressionCV(l1_ratios=[0.5, 1], cv=[(np.arange(33), np.arange(33, 50))])
    assert model.fit(X, y).n_iter_.max() < 200
    assert LogisticRegression(C=model.Cs_[8], l1_ratio=1).fit(X[:33], y[:33]).certificate_.converged


def test_routing_with_no_metadata():
    X, y = np.arange(20.0)[:, None], np.arange(20) % 2
    with sklearn.config_context(enable_metadata_routing=True):
        routed = LogisticRegressionCV(scoring="neg_log_loss").fit(X, y)
    assert routed.C_ == LogisticRegressionCV(scoring="neg_log_loss").fit(X, y).C_
