import numpy as np
import pytest
import statsmodels.api as sm
from samples import customers
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from statsmodels.stats.outliers_influence import variance_inflation_factor

import separatrix as sx
from separatrix import LinearRegression, LogisticRegression, diagnose

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def clean(seed=0, rows=500):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4)) + 0.5 * random.normal(size=(rows, 1))
    score = X @ [1, -1, 0.5, 0]
    return X, score, random.normal(size=rows), random.logistic(size=rows)


def kinds(model, X, y):
    return {finding.kind for finding in diagnose(model.fit(X, y), X, y)}


@pytest.mark.parametrize("rows", [60, 500, 5000])
@pytest.mark.parametrize("seed", range(4))
def test_clean_data_gives_no_finding(rows, seed):
    X, score, noise, logistic = clean(seed, rows)
    three = (
        np.c_[score, -score, 0 * score] + np.random.default_rng(seed).gumbel(size=(rows, 3))
    ).argmax(axis=1)
    assert not kinds(sx.LinearRegression(), X, score + noise)
    assert not kinds(sx.LogisticRegression(), X, score + logistic > 0)
    assert not kinds(sx.LinearSVC(), X, score + logistic > 0)
    assert not kinds(sx.LogisticRegression(), X, three) - ({"overfitting"} if rows < 100 else set())


def test_exact_fits_and_tables_give_none_either():
    X, score, *_ = clean()
    assert repr(diagnose(sx.LinearRegression().fit(X, score), X, score)) == "No findings."
    frame, _, spend = customers()
    frame, spend = frame.dropna(), spend[frame["age"].notna()]
    assert not kinds(sx.TableModel(), frame, spend)


X, SCORE, NOISE, LOGISTIC = clean()
FAR = np.r_[[[15, 0, 0, 0]], X[1:]]
WIDE = np.random.default_rng(1).normal(size=(500, 300))


@pytest.mark.parametrize(
    ("kind", "model", "X", "y"),
    [
        ("collinearity", sx.LinearRegression(), np.c_[X, X[:, 0] + 0.1 * LOGISTIC], SCORE + NOISE),
        (
            "collinearity",
            sx.LogisticRegression(),
            np.c_[X, X[:, 0] + X[:, 1]],
            SCORE + LOGISTIC > 0,
        ),
        ("outliers", sx.LinearRegression(), X, SCORE + NOISE + 9 * (np.arange(500) == 7)),
        (
            "outliers",
            sx.LogisticRegression(),
            2 * FAR,
            (4 * SCORE + LOGISTIC > 0) & (np.arange(500) > 0),
        ),
        ("influence", sx.LinearRegression(), FAR, SCORE + NOISE),
        ("non-linearity", sx.LinearRegression(), X, SCORE + NOISE + 0.4 * X[:, 3] ** 2),
        ("non-linearity", sx.Ridge(), X, SCORE + NOISE + 0.6 * X[:, 0] * X[:, 1]),
        ("non-linearity", sx.LogisticRegression(), X, X[:, 0] * X[:, 1] > 0.1),
        ("non-linearity", sx.LinearSVC(), X, SCORE + LOGISTIC + X[:, 2] ** 2 > 1),
        ("normality", sx.LinearRegression(), X, SCORE + np.exp(NOISE / 2)),
        ("spread", sx.LinearRegression(), X, SCORE + NOISE * np.exp(X[:, 3] / 2)),
        ("imbalance", sx.LogisticRegression(), X, SCORE + LOGISTIC > 3.5),
        ("separation", sx.LogisticRegression(penalty=None), X, SCORE > 0),
        ("separation", sx.LogisticRegression(), X, SCORE > 0),
        (
            "separation",
            sx.LogisticRegression(penalty=None),
            np.c_[X, SCORE + LOGISTIC > 4],
            SCORE + LOGISTIC > 0,
        ),
        ("calibration", sx.LogisticRegression(C=0.002), X, SCORE + LOGISTIC > 0),
        ("overfitting", sx.LinearRegression(), np.c_[X, WIDE], SCORE + NOISE),
        ("overfitting", sx.SVC(gamma=30, C=100), X, SCORE + LOGISTIC > 0),
        ("overfitting", sx.KNeighborsClassifier(1), X, SCORE + LOGISTIC > 0),
        ("underfitting", sx.Ridge(1e4), X, SCORE + NOISE),
        ("underfitting", sx.LogisticRegression(), X, LOGISTIC > 0),
    ],
)
def test_a_planted_fault_is_found(kind, model, X, y):
    assert kind in kinds(model, X, y)


def test_findings_name_rows_and_columns_and_say_what_to_do():
    y = SCORE + NOISE + 9 * (np.arange(500) == 7)
    found = diagnose(sx.LinearRegression().fit(X, y), X, y)
    assert (found[0].rows, found.to_frame()["kind"][0]) == ((7,), "outliers")
    assert found[0].advice in repr(found)
    theirs = {f"x{j}": variance_inflation_factor(sm.add_constant(X), j + 1) for j in range(4)}
    assert found.vif == pytest.approx(theirs)


def _line(n=300):
    random = np.random.default_rng(0)
    X = random.normal(40, 10, (n, 2))
    return X, 2 * X[:, 0] + random.normal(size=n)


@pytest.mark.parametrize("code", [999, 99_999, 1e9])
def test_a_missing_value_code_is_influential_however_large(code):
    X, y = _line()
    X[3, 0] = code
    found = {each.kind: each.rows for each in diagnose(LinearRegression().fit(X, y), X, y)}
    assert found["influence"] == (3,)


def test_repeat_counts_are_not_taken_for_precisions():
    X, y = _line()
    counts = np.where(np.arange(len(y)) % 5, 1, 30)
    assert not diagnose(
        LinearRegression().fit(X, y, counts), X, y, sample_weight=counts, weights="counts"
    )


def test_overfitting_by_a_selector_is_found():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 2000)), random.integers(2, size=200)
    model = make_pipeline(SelectKBest(k=20), LogisticRegression()).fit(X, y)
    assert "overfitting" in [each.kind for each in diagnose(model, X, y)]
