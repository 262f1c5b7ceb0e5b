"""The additive estimators keep scikit-learn's promises, on every form of table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.utils import estimator_checks

from separatrix import AdditiveClassifier, AdditiveRegressor

MODELS = [AdditiveClassifier(), AdditiveRegressor()]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def table(model, n_rows=300):
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(n_rows, 2)), random.integers(4, size=n_rows)]
    y = 2 * X[:, 0] * X[:, 1] + 2 * (X[:, 2] % 2) - 1 + random.normal(size=n_rows)
    X[::10, 0] = np.nan
    return X, 1 * (y > 0) if is_classifier(model) else y


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(MODELS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@each_model
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_param_validation,
    ],
)
def test_scikit_learns_checks_of_its_own_estimators(model, check):
    check(type(model).__name__, model)


@each_model
def test_a_fit_repeats_exactly_on_any_threads_and_survives_pickling(model):
    X, y = table(model, 1500)
    one, two = (clone(model).set_params(n_jobs=n).fit(X, y) for n in (1, 2))
    assert one.pairs_[0] == ("x0", "x1")
    assert_array_equal(scores(one, X), scores(two, X))
    assert_array_equal(scores(one, X), scores(pickle.loads(pickle.dumps(one)), X))


@each_model
def test_the_inner_model_gives_the_same_scores_from_the_features(model):
    X, y = table(model)
    model = clone(model).fit(X, y)
    assert_allclose(
        scores(model.estimator_, model.features(2 * X)), scores(model, 2 * X), atol=1e-9
    )


@each_model
def test_every_form_of_table_gives_one_answer_and_stays_unchanged(model):
    X, y = table(model, 150)
    wanted = scores(clone(model).set_params(categorical=[2]).fit(X, y), X)
    nulls, words = [None if np.isnan(x) else x for x in X[:, 0]], [f"k{k:.0f}" for k in X[:, 2]]
    columns = {"a": nulls, "b": X[:, 1], "kind": words}
    forms = [
        pd.DataFrame(columns),
        pd.DataFrame(columns).convert_dtypes(),
        pd.DataFrame(columns).assign(kind=pd.Categorical(X[:, 2])),
        pd.DataFrame(columns).to_numpy(),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"kind": pl.Categorical}),
        pa.table(columns),
        pa.table(columns | {"kind": pa.array(words).dictionary_encode()}),
    ]
    for form in forms if is_classifier(model) else forms[::4]:
        before = pd.DataFrame(np.array(form, object))
        assert_allclose(scores(clone(model).fit(form, y), form), wanted, atol=1e-9)
        assert pd.DataFrame(np.array(form, object)).equals(before)


@each_model
def test_read_only_arrays_are_enough(model):
    X, y = table(model)
    X, weights = np.asfortranarray(X), np.linspace(0.5, 2, len(y))
    for each in (X, y, weights):
        each.flags.writeable = False
    assert clone(model).fit(X, y, weights).score(X, y) > 0.6


@each_model
def test_whole_weights_are_repeats_and_a_row_of_no_weight_is_absent(model):
    X, y = table(model)
    counts, model = np.arange(len(y)) % 3, clone(model).set_params(categorical=[2])
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    spoiled = np.where(counts[:, None] > 0, X, 1e9)
    assert_allclose(scores(model.fit(spoiled[::-1], y[::-1], counts[::-1]), X), scores(repeated, X))


@each_model
def test_only_the_proportions_of_other_weights_matter(model):
    X, y = table(model)
    weights = np.linspace(0.5, 2, len(y))
    small, large = (scores(clone(model).fit(X, y, k * weights), X) for k in (2.0**-20, 2.0**20))
    assert_allclose(small, large, atol=1e-6)


@each_model
@pytest.mark.parametrize("n_rows", [60, 300])
def test_copies_of_the_rows_are_no_more_evidence(model, n_rows):
    X, y = table(model, n_rows)
    once, often = (scores(clone(model).fit(X, y, np.full(n_rows, k)), X) for k in (1, 50))
    assert np.std(often - once) < 0.1 * np.std(once) + 0.02


def test_class_weights_move_the_odds():
    random = np.random.default_rng(0)
    y = np.repeat(["no", "yes"], [900, 100])
    X = random.normal(size=(1000, 1)) + (y == "yes")[:, None]
    for class_weight, odds in ((None, 1 / 9), ("balanced", 1), ({"yes": 3}, 1 / 3)):
        model = AdditiveClassifier(class_weight=class_weight).fit(X, y)
        assert model.decision_function([[0.5]])[0] == pytest.approx(np.log(odds), abs=0.3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"increasing": ["c"]}, "increasing.*'c'"),
        ({"decreasing": [7]}, "decreasing.*7"),
        ({"categorical": ["c"]}, "categorical.*'c'"),
        ({"increasing": ["kind"]}, "Only a number.*'kind'"),
        ({"increasing": "a", "decreasing": 0}, "'a' cannot be both"),
        ({"pairs": ["a", "b"]}, "list of pairs"),
        ({"pairs": [("a", "a")]}, "'a' twice"),
        ({"pairs": [("a", "c")]}, "pairs.*'c'"),
        ({"pairs": -1}, "'pairs' parameter"),
        ({"family": "normal"}, "'family' parameter"),
        ({"family": "gamma"}, "every y must be above zero"),
        ({"family": "poisson"}, "every y must be zero or more"),
        ({"family": "gaussian", "quantile": 0.9}, "takes no quantile"),
        ({"family": "poisson", "power": 1.5}, "takes no power"),
        ({"exposure": "b"}, "exposure, column 'b', must be above zero"),
        ({"exposure": "kind"}, "'kind' of X must hold numbers"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    X, y = table(AdditiveRegressor(), 40)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": ["p", "q"] * 20})
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**parameters).fit(frame, y)


def test_a_column_of_other_objects_is_named():
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=30, freq="M")})
    with pytest.raises(TypeError, match="'month' of X must hold numbers"):
        AdditiveRegressor().fit(frame, np.arange(30))


def test_a_level_is_the_same_in_any_type():
    flags = np.arange(40) % 2 == 0
    model = AdditiveRegressor().fit(pd.DataFrame({"flag": pd.Categorical(flags)}), 3 * flags - 1)
    for cells in ([True, False], [1, 0], [1.0, 0.0], pd.Categorical([True, False])):
        assert_allclose(model.predict(pd.DataFrame({"flag": cells})), [2, -1], atol=0.01)


def test_dates_are_the_same_in_any_type_and_may_all_be_missing():
    days = pd.Series(pd.date_range("2020-01-01", periods=60)).mask(np.arange(60) == 5)
    y, forms = np.arange(60) - 9.0, (days, days.dt.date, days.dt.tz_localize("Asia/Tokyo"))
    wanted = AdditiveRegressor().fit(days.to_frame("day"), y).predict(days.to_frame("day"))
    for form in forms:
        model = AdditiveRegressor().fit(form.to_frame("day"), y)
        assert_allclose(model.predict(days.astype(object).to_frame("day")), wanted)
    for empty in (pd.DataFrame({"day": [np.nan]}), pl.DataFrame({"day": [None]})):
        assert_allclose(model.predict(empty), wanted[5])


def test_three_classes_cannot_be_monotone():
    with pytest.raises(ValueError, match="need two classes"):
        AdditiveClassifier(increasing=[0]).fit(np.arange(30.0)[:, None], np.arange(30) % 3)


def test_bad_values_are_located_and_the_last_fit_stays():
    X, y = table(model := AdditiveRegressor())
    wanted, bad = model.fit(X, y).predict(X), X.copy()
    bad[7, 1] = np.inf
    for action in (model.predict, lambda bad: model.fit(bad[:, :2], y)):
        with pytest.raises(ValueError, match=r"infinity.*column 'x1'"):
            action(bad)
    assert_array_equal(model.predict(X), wanted)
