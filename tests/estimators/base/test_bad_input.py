import numpy as np
import pandas as pd
import pytest
from oracles import dense_data
from scipy import sparse

from separatrix import LogisticRegression

X, y = dense_data(30)


@pytest.mark.parametrize("rows", [30, 30_000])
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]
)
@pytest.mark.parametrize(
    ("store", "column"),
    [
        (np.asarray, "3"),
        (np.float32, "3"),
        (sparse.csr_array, "3"),
        (lambda X: pd.DataFrame(X, columns=list("abcde")), "'d'"),
    ],
)
def test_a_bad_value_is_located_in_fit_and_in_predict(store, column, value, word, rows):
    X, y = dense_data(rows)
    model = LogisticRegression().fit(store(X), y)
    model.coef_[0, 3] = 0
    X[14, 3] = value
    for call in (lambda X: LogisticRegression().fit(X, y), model.predict, model.predict_proba):
        with pytest.raises(ValueError, match=rf"{word} in column {column} \(first in row 14\)"):
            call(store(X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X * 1e200, y), "too large"),
        ((np.ma.masked_greater(X, 2), y), "NaN"),
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, 0], y), "2D array"),
        ((X, y[:-1]), "X has 30 rows and y has 29"),
        ((X, np.ones(30)), "only one class"),
        ((X, X[:, 0]), "continuous"),
        ((X, np.r_[np.nan, y[1:]]), "y contains NaN"),
        ((X, pd.Series([None, *"ab" * 14, "a"])), "y contains NaN"),
        ((X, pd.Series([None, *"ab" * 14, "a"], dtype="string")), "y contains NaN"),
        ((X, [np.nan, *"ab" * 14, "a"]), "y contains NaN"),
        ((pd.DataFrame({"day": [pd.NaT] * 30}), y), "dates"),
        ((X, np.array([1, "a"] * 15, object)), "mixes"),
        ((X, y, -np.eye(30)[4] + 0.5), "Negative.*row 4"),
        ((X, y, np.zeros(30)), "zero"),
        ((X, y, np.full(30, np.nan)), "sample_weight contains NaN"),
        ((X, y, np.ones(29)), r"shape \(29,\)"),
        ((pd.DataFrame({"a": X[:, 0], "city": "Oslo"}), y), "'city' of X is not numeric"),
        ((pd.DataFrame({"a": X[:, 0], "day": pd.Timestamp(0)}), y), "'day' of X is not numeric"),
    ],
)
def test_bad_data(arguments, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(*arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"C": 0},
        {"C": np.nan},
        {"penalty": "l3"},
        {"solver": "magic"},
        {"l1_ratio": 2},
        {"l1_ratio": None, "penalty": "elasticnet"},
        {"multi_class": "ovo"},
        {"n_jobs": 0},
        {"class_weight": {0: -1}},
        {"class_weight": {"yes": 2}},
    ],
)
def test_a_wrong_parameter_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        LogisticRegression(**settings).fit(X, y)


def test_a_failed_refit_leaves_the_last_model_whole():
    model = LogisticRegression().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(pd.DataFrame({"a": np.full(30, np.nan)}), y)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    with pytest.raises(ValueError, match=r"X has 4 features, but .* expecting 5"):
        model.predict(X[:, :4])


def test_coefficients_set_by_hand_are_used_and_checked():
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.eye(1, 5), np.zeros(1), np.array([0, 1])
    np.testing.assert_array_equal(model.predict(X), X[:, 0] > 0)
    with pytest.raises(ValueError, match="coef_ has shape"):
        model.predict(np.ones((30_000, 1)))
    model.coef_[0, 0] = np.nan
    with pytest.raises(ValueError, match="Check coef_"):
        model.predict(X)
