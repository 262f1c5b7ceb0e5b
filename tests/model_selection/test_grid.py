"""Every cell against scikit-learn's search, which fits the same estimator cold."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import model_selection
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import separatrix as sx
from separatrix import GridSearchCV, validation_curve
from separatrix.design import points
from separatrix.model_selection import cross_validation
from separatrix.model_selection.choice import GridEdgeWarning, simplest_within_one_error
from separatrix.solvers.neighbors.search import Search

pytestmark = pytest.mark.filterwarnings("ignore:The best value lies")


@pytest.fixture(autouse=True)
def _side_by_side(monkeypatch):
    monkeypatch.setattr(cross_validation, "_SHORTEST_SHARED_FIT_SECONDS", 0)


def classes(seed=0, count=3, rows=150, columns=30):
    return make_classification(rows, columns, n_informative=5, n_classes=count, random_state=seed)


def numbers(seed=0, rows=120, columns=30):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    return X, X[:, :3] @ [2, -1, 0.5] + 7 + random.normal(size=rows)


def mean_margin(model, X, y):
    """Unlike accuracy, it moves with any change in the model."""
    return np.abs(model.decision_function(X)).mean()


def assert_same_cells(model, grid, X, y, fit=None, atol=2e-4, **options):
    ours, cold = (
        kind(model, grid, return_train_score=True, **options).fit(X, y, **(fit or {}))
        for kind in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert list(ours.cv_results_) == list(cold.cv_results_)
    assert ours.cv_results_["params"] == cold.cv_results_["params"]
    for name in filter(re.compile("split").match, cold.cv_results_):
        np.testing.assert_allclose(ours.cv_results_[name], cold.cv_results_[name], atol, atol)
    return ours, cold


C = {"C": [10, 0.01, 1, 0.1]}
ALPHA = {"alpha": np.array([0.01, 3, 0.1])}
TIGHT = {"tol": 1e-8}
CLASSIFIERS = [
    (sx.LogisticRegression(**TIGHT), C | {"l1_ratio": [0, 1]}, "neg_log_loss"),
    (sx.LogisticRegression(multi_class="ovr"), C | {"class_weight": [None, "balanced"]}, None),
    (sx.LinearSVC(**TIGHT), C | {"loss": ["hinge", "squared_hinge"]}, mean_margin),
    (sx.SVC(**TIGHT), C | {"gamma": ["scale", 0.002, 0.02]}, None),
    (sx.SVC(**TIGHT, kernel="poly"), C | {"degree": [3, 2], "coef0": [0, 1]}, mean_margin),
    (sx.SVC(**TIGHT, probability=True), {"C": [3, 0.5], "gamma": [0.01, 0.03]}, "neg_log_loss"),
    (sx.SVC(**TIGHT), C | {"kernel": ["linear", "rbf"]}, "f1_macro"),
    (sx.RidgeClassifier(), ALPHA, mean_margin),
    (sx.KNeighborsClassifier(), {"n_neighbors": [1, 9, 4], "p": [1, 2]}, "roc_auc_ovo"),
    (sx.SGDClassifier(random_state=0), ALPHA | {"loss": ["hinge", "log_loss"]}, mean_margin),
]
REGRESSORS = [
    (sx.Ridge(), ALPHA | {"fit_intercept": [True, False]}),
    (sx.Lasso(), ALPHA | {"positive": [False, True]}),
    (sx.ElasticNet(), ALPHA | {"l1_ratio": [0, 0.5]}),
    (sx.SVR(**TIGHT), C | {"gamma": [0.01, "scale"], "epsilon": [0.1, 1]}),
    (sx.LinearSVR(**TIGHT, loss="squared_epsilon_insensitive"), C),
    (sx.KNeighborsRegressor(), {"n_neighbors": [2, 7], "weights": ["uniform", "distance"]}),
]
situations = given(st.integers(0, 999), st.booleans(), st.booleans(), st.sampled_from([30, 200]))
quickly = settings(max_examples=4, deadline=None, derandomize=True)


def weights_for(model, seed, rows, is_weighted):
    if not is_weighted or hasattr(model, "kneighbors"):
        return {}
    return {"sample_weight": np.random.default_rng(seed).integers(0, 4, rows) * 0.7}


@pytest.mark.filterwarnings("ignore:.*does not support sample_weight", "ignore:SGD")
@pytest.mark.parametrize(("model", "grid", "scoring"), CLASSIFIERS)
@quickly
@situations
def test_classifier_cells(model, grid, scoring, seed, is_sparse, is_weighted, columns):
    X, y = classes(seed, 2 + seed % 2, columns=columns)
    X = sparse.csr_array(X * (X > 0.7)) if is_sparse else X
    fit = weights_for(model, seed, len(y), is_weighted)
    assert_same_cells(model, grid, X, np.array(list("abc"))[y], fit, scoring=scoring, cv=3)


@pytest.mark.parametrize(("model", "grid"), REGRESSORS)
@quickly
@situations
def test_regressor_cells(model, grid, seed, is_sparse, is_weighted, columns):
    X, y = numbers(seed, columns=columns)
    X = sparse.csr_array(X * (X > 0.7)) if is_sparse else X
    scoring = [None, "neg_mean_squared_error"][seed % 2]
    fit = weights_for(model, seed, len(y), is_weighted)
    assert_same_cells(model, grid, X, y, fit, scoring=scoring, cv=3)


@pytest.mark.filterwarnings("ignore:.*did not reach")
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (sx.LogisticRegression(max_iter=2), C),
        (sx.SVC(max_iter=20), C),
        (sx.SVC(kernel="sigmoid", gamma=0.5), C),
        (sx.LogisticRegression(), {"C": [1, np.inf]}),
        (sx.SGDClassifier(random_state=np.random.RandomState(0)), ALPHA),
    ],
)
def test_a_fit_that_depends_on_its_start_or_its_draws_is_as_if_alone(model, grid):
    assert_same_cells(model, grid, *classes(rows=60), scoring=mean_margin, cv=3)


def test_several_targets_frames_and_precomputed_kernels():
    X, y = numbers()
    frame = pd.DataFrame(X).add_prefix("x").set_index(np.arange(len(y))[::-1])
    ours, _ = assert_same_cells(sx.Lasso(), ALPHA, frame, np.c_[y, X[:, 4] - y])
    assert ours.feature_names_in_[0] == "x0"
    assert_same_cells(sx.SVR(kernel="precomputed", **TIGHT), C, X @ X.T, pd.Series(y, frame.index))


def test_groups_several_scorers_and_lists_of_grids():
    X, y = classes(count=2)
    ours, cold = assert_same_cells(
        sx.LogisticRegression(),
        [C, {"penalty": ["l1"], "C": [0.3, 3]}],
        X,
        y,
        {"groups": np.arange(len(y)) // 10},
        cv=GroupKFold(4),
        scoring=["roc_auc", "neg_log_loss"],
        refit="neg_log_loss",
    )
    assert (ours.best_index_, ours.n_splits_) == (cold.best_index_, 4)
    assert ours.score(X, y) == cold.score(X, y)
    assert np.array_equal(pickle.loads(pickle.dumps(ours)).predict_proba(X), cold.predict_proba(X))


def test_the_last_step_may_be_any_kind_of_model():
    pipeline = Pipeline([("scale", StandardScaler(copy=False)), ("model", sx.SVC(**TIGHT))])
    grid = [
        {"model": [sx.LogisticRegression(), sx.LinearSVC()], "model__C": [0.1, 1]},
        {"model": [DecisionTreeClassifier(random_state=0)], "model__max_depth": [1, 3]},
        {"scale": ["passthrough", StandardScaler()], "model__gamma": [0.01, 0.1]},
    ]
    X, y = classes()
    ours, cold = (
        kind(pipeline, grid, cv=TimeSeriesSplit(3)).fit(X.copy(), y)
        for kind in (GridSearchCV, model_selection.GridSearchCV)
    )
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, cold)))
    assert ours.best_index_ == cold.best_index_


def test_steps_get_their_metadata_and_a_scorer_sees_the_pipeline():
    X, y = classes(count=2)
    X, weights = X.round().clip(-1, 1), np.arange(len(y)) % 3 + 1.0
    encoder = TargetEncoder(cv=KFold(3))  # whose fit_transform differs from its transform
    pipeline = make_pipeline(encoder, StandardScaler(), sx.LogisticRegression())
    fit = {f"{name}__sample_weight": weights for name in ("standardscaler", "logisticregression")}
    grid = {"logisticregression__C": [0.1, 1]}
    assert_same_cells(pipeline, grid, X, y, fit, scoring="neg_log_loss")
    assert_same_cells(pipeline, grid, X, y, fit, scoring=lambda model, X, y: model[1].mean_[0])


def test_routed_metadata():
    X, y = classes(count=2)
    fit = {"sample_weight": np.arange(len(y)) % 3 + 1.0, "groups": np.arange(len(y)) % 7}
    with sklearn.config_context(enable_metadata_routing=True):
        model = sx.LogisticRegression().set_fit_request(sample_weight=True)
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=False)
        assert_same_cells(model, C, X, y, fit, scoring=scorer, cv=GroupKFold(3))
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=True), model)
        grid = {"logisticregression__C": [0.1, 1]}
        assert_same_cells(pipeline, grid, X, y, fit, scoring=scorer, cv=GroupKFold(3))


class Fragile(TransformerMixin, BaseEstimator):
    def __init__(self, fails_at=None):
        self.fails_at = fails_at

    def fit(self, X, y):
        assert self.fails_at != "fit", "broken step"
        return self

    def transform(self, X):
        assert self.fails_at != "held out" or len(X) > 50, "broken step"
        return X


@pytest.mark.filterwarnings("ignore:One or more of the", "ignore:Scoring failed")
@pytest.mark.parametrize("error_score", [np.nan, -7])
@pytest.mark.parametrize("scoring", [None, {"a": "accuracy"}, lambda *_: {"a": 1}])
def test_a_failing_cell_follows_error_score(error_score, scoring):
    pipeline = Pipeline([("step", Fragile()), ("model", sx.KNeighborsClassifier())])
    grid = {"step__fails_at": [None, "fit", "held out"], "model__n_neighbors": [-1, 3, 999, "x"]}
    options = {"scoring": scoring, "refit": False}
    with pytest.warns(FitFailedWarning, match="40 fits failed out of a total of 60"):
        assert_same_cells(pipeline, grid, *classes(), error_score=error_score, **options)
    with pytest.raises(ValueError, match="n_neighbors"):
        GridSearchCV(pipeline, grid, error_score="raise", **options).fit(*classes())


def test_all_cells_failing_and_unknown_parameters_are_errors():
    X, y = classes()
    with pytest.raises(ValueError, match="Invalid parameter 'c'"):
        GridSearchCV(sx.SVC(), {"c": [1]}).fit(X, y)
    with pytest.raises(ValueError, match=r"(?s)All the 20 fits failed.*contains NaN"):
        GridSearchCV(sx.SVC(), C).fit(X * np.nan, y)


@pytest.mark.parametrize(
    ("model", "grid"),
    [(sx.SVC(), C), (sx.LogisticRegression(), C), (sx.KNeighborsClassifier(), {"p": [1, 2]})],
)
def test_shuffled_labels_score_at_chance(model, grid):
    """Picking columns on all the rows would score about 0.9 here."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 3000)), random.permutation(np.arange(200) % 2)
    steps = [("pick", SelectKBest(k=50)), ("scale", StandardScaler()), ("m", model)]
    search = GridSearchCV(Pipeline(steps), {f"m__{name}": grid[name] for name in grid}).fit(X, y)
    assert abs(search.best_score_ - 0.5) < 0.11


def test_held_out_rows_never_reach_a_fit():
    (X, y), split = classes(), [(np.arange(100), np.arange(100, 150))]
    texts = [f"common word{label} rare{row}" for row, label in enumerate(y)]
    words = make_pipeline(TfidfVectorizer(), sx.SVC())
    search = GridSearchCV(words, {"svc__C": [1]}, cv=split, scoring=lambda m, *_: len(m[0].idf_))
    assert search.fit(texts, y).best_score_ == 104
    wild = np.r_[X[:100], 1000 * X[100:]]
    search = GridSearchCV(sx.SVC(), C, cv=split, scoring=lambda model, *_: model._gamma)
    assert search.fit(wild, y).best_score_ == pytest.approx(1 / (30 * X[:100].var()))


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: (calls.append(1), original(*a, **k))[1])
    return calls


def test_work_is_done_once_a_fold(monkeypatch):
    X, y = classes(count=2, rows=300, columns=40)
    scalings = count_calls(monkeypatch, StandardScaler, "fit")
    searches = count_calls(monkeypatch, Search, "nearest")
    blocks = count_calls(monkeypatch, points.DensePoints, "block")
    pipeline = Pipeline([("scale", StandardScaler()), ("m", sx.SVC())])
    grid = {"m__C": [1, 10], "m__gamma": [0.01, 0.1, 1]}
    GridSearchCV(pipeline, grid, refit=False).fit(X, y)
    assert (len(scalings), len(blocks)) == (5, 10)
    GridSearchCV(pipeline, grid | {"m__cache_size": [0.5]}, refit=False).fit(X, y)
    assert len(blocks) >= 10 + 30
    GridSearchCV(sx.KNeighborsClassifier(), {"n_neighbors": [1, 5, 9]}, refit=False).fit(X, y)
    assert len(searches) == 5


def test_a_warm_path_takes_fewer_steps():
    grid, X, y = {"C": np.geomspace(0.01, 1, 12)}, *classes()
    warm, cold = (
        kind(sx.LogisticRegression(), grid, scoring=lambda model, *_: model.n_iter_[0]).fit(X, y)
        for kind in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert (
        warm.cv_results_["mean_test_score"].sum() < 0.7 * cold.cv_results_["mean_test_score"].sum()
    )


def test_results_do_not_depend_on_threads():
    grid, (X, y) = C | {"gamma": [0.01, 0.1]}, classes()
    one, many = (GridSearchCV(sx.SVR(), grid, n_jobs=n).fit(X, y).cv_results_ for n in (1, -1))
    assert np.array_equal(one["mean_test_score"], many["mean_test_score"])


def test_one_standard_error_rule():
    grid = [{"C": c, "penalty": p} for p in ("l1", "l2") for c in (10, 1, 0.1, 0.01)]
    means = np.array([0.9, 0.89, 0.885, 0.87, 0.5, 0.5, 0.5, 0.899])
    assert simplest_within_one_error(grid, means[:, None] + [-0.02, 0.02]) == 2
    X, y = numbers()
    options = {"estimator": sx.Lasso(), "param_grid": {"alpha": np.geomspace(1e-3, 1, 20)}}
    best, simple = (GridSearchCV(**options, refit=each).fit(X, y) for each in (True, "one_se"))
    folds = [best.cv_results_[f"split{k}_test_score"][best.best_index_] for k in range(5)]
    good = best.cv_results_["mean_test_score"] >= best.best_score_ - np.std(folds, ddof=1) / 5**0.5
    assert simple.best_index_ == np.flatnonzero(good)[-1] > best.best_index_
    assert simple.best_estimator_.alpha == simple.best_params_["alpha"]
    tree = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [None, 9, 1]}, refit="one_se")
    assert tree.fit(X, X[:, 0] > 0).best_params_ == {"max_depth": 1}
    alphas = options["param_grid"]["alpha"]
    parts = [{"alpha": alphas[:14]}, {"alpha": alphas[14:], "positive": [False]}]
    assert (
        GridSearchCV(sx.Lasso(), parts, refit="one_se").fit(X, y).best_index_ == simple.best_index_
    )
    with pytest.raises(ValueError, match="orders the models"):
        GridSearchCV(sx.Lasso(), {"positive": [True, False]}, refit="one_se").fit(X, y)
    with pytest.raises(ValueError, match="single scorer"):
        GridSearchCV(**options, scoring=["r2", "neg_max_error"], refit="one_se").fit(X, y)


@pytest.mark.filterwarnings("error")
def test_it_says_when_the_best_is_on_the_edge():
    X, y = numbers()
    with pytest.warns(GridEdgeWarning, match="alpha=0.3 is the least"):
        assert GridSearchCV(sx.Lasso(), {"alpha": [1, 0.3, 2]}).fit(X, y).edges_ == {
            "alpha": "least"
        }
    for inside_level_or_short in ([1e-4, 0.1, 2], [50, 60, 70], [0.3, 1]):
        assert not GridSearchCV(sx.Lasso(), {"alpha": inside_level_or_short}).fit(X, y).edges_


def test_progress_bar(capsys):
    GridSearchCV(sx.Ridge(), ALPHA, verbose=1).fit(*numbers())
    out, err = capsys.readouterr()
    assert not out
    assert re.search(r"100% 15 of 15 fits.*\n$", err)


def test_validation_curve():
    X, y = classes()
    options = {"param_name": "C", "param_range": [1, 0.01, 5], "scoring": "neg_log_loss"}
    options |= {"groups": np.arange(150) % 9, "cv": GroupKFold(3)}
    options |= {"params": {"sample_weight": np.arange(150) % 4}}
    ours, cold = (
        curve(sx.LogisticRegression(), X, y, **options)
        for curve in (validation_curve, model_selection.validation_curve)
    )
    np.testing.assert_allclose(ours, cold, rtol=1e-4)


def excused_checks(search):
    reason = "a search hides that Ridge takes several targets, as scikit-learn's own does"
    return {"check_supervised_y_2d": reason} if isinstance(search.estimator, sx.Ridge) else {}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        GridSearchCV(sx.LogisticRegression(), {"C": [0.1, 1]}, cv=2, error_score="raise"),
        GridSearchCV(sx.Ridge(), {"alpha": [0.1, 1]}, cv=2, error_score="raise"),
    ],
    expected_failed_checks=excused_checks,
)
def test_estimator_checks(estimator, check):
    check(estimator)
