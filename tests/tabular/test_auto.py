"""`auto` takes curves where they predict better, and otherwise keeps straight lines."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import r2_score
from typer.testing import CliRunner

from separatrix import TableModel
from separatrix.cli.main import app

N = 500
RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.uniform(-2, 2, N), RANDOM.normal(size=N), RANDOM.logistic(size=N)
X = pd.DataFrame({"a": A, "b": B, "plan": RANDOM.choice(list("xyz"), N)})
CURVE = 3 * np.cos(2 * A) + B


@pytest.mark.parametrize("y", [2 * A - B + NOISE, 2 * A - B + NOISE > 0, 2 * A - B])
def test_straight_lines_are_kept_and_it_says_so(tmp_path, y):
    X.assign(y=y).to_csv(file := tmp_path / "t.csv", index=False)
    done = CliRunner().invoke(app, ["fit", str(file), "--target", "y", "--out", f"{file}.model"])
    assert "Straight lines are kept" in done.stdout


@pytest.mark.parametrize("strength", [0.25, 1])
def test_curves_are_taken_whatever_the_threads(strength):
    y = strength * CURVE + NOISE
    one, many = (TableModel(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert one.model_ == many.model_ == "additive"
    assert r2_score(strength * CURVE, one.predict(X)) > 0.7
    pd.testing.assert_frame_equal(*(pd.DataFrame(each.comparison_) for each in (one, many)))
    np.testing.assert_allclose(one.predict(X), many.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("price", "name"), [(np.exp(A + B / 2 + NOISE / 9), "additive"), (50 + 9 * A + NOISE, "lines")]
)
def test_no_price_is_negative(price, name):
    model = TableModel().fit(X, price)
    assert (model.model_ == "additive") == (name == "additive")
    assert model.predict(X.assign(a=20 * A, b=20 * B)).min() >= 0
    assert TableModel("ridge", cv=2).fit(X, price).predict(X.assign(a=20 * A)).min() < 0


def test_what_only_a_group_s_own_rows_show_is_not_taken_for_a_curve():
    groups = np.arange(N) % 25
    rows, y = X.assign(a=A[groups]), B + NOISE[groups] + NOISE / 9
    assert TableModel().fit(rows, y).model_ == "additive"
    assert TableModel().fit(rows, y, groups=groups).model_ != "additive"
    assert TableModel().fit(X, CURVE + NOISE, groups=groups).model_ == "additive"


@pytest.mark.parametrize("times", [pd.date_range("2020", periods=N), 1000.0 + np.arange(N)])
def test_a_trend_goes_on_past_the_last_time(times):
    rows, mean = X.assign(when=times), CURVE + np.arange(N) / 20
    model = TableModel().fit(rows[:350], (mean + NOISE / 3)[:350], times="when")
    assert model.model_ == "additive"
    assert np.abs(model.predict(rows[450:]) - mean[450:]).mean() < 1


@pytest.mark.parametrize("name", ["auto", "ridge"])
def test_the_few_earliest_rows_decide_neither_the_link_nor_the_penalty(name):
    months = pd.date_range("2015", periods=96, freq="MS")
    y = 100 + 2 * np.arange(96) + 20 * np.sin(months.month.to_numpy() / 2) + NOISE[:96] / 2
    rows = pd.DataFrame({"month": months, "promo": A[:96] > 0})
    model = TableModel(name).fit(rows[:77], y[:77], times="month")
    assert model.score(rows[77:], y[77:]) > 0.9


def test_growth_by_a_factor_goes_on_too():
    mean = np.exp(np.arange(200) / 50 + np.cos(2 * A[:200]) / 2)
    rows, y = X[:200].assign(day=pd.date_range("2020", periods=200)), mean * np.exp(B[200:400] / 20)
    model = TableModel().fit(rows[:160], y[:160], times="day")
    np.testing.assert_allclose(model.predict(rows[160:]), mean[160:], 0.15)


def test_a_cost_sets_the_threshold_of_curves():
    model = TableModel(cost=4).fit(X, CURVE + NOISE > 0)
    assert model.model_ == "additive"
    assert model.threshold_ == pytest.approx(1 / (1 + 4), abs=0.12)
    assert (model.predict(X) == (model.predict_proba(X)[:, 1] >= model.threshold_)).all()


def test_class_weights_shift_the_odds():
    model = TableModel(class_weight={True: 5}).fit(X, CURVE + NOISE > 0)
    assert model.model_ == "additive"
    assert np.abs(model.predict_proba(X)[:, 1] - expit(CURVE + np.log(5))).mean() < 0.07


def test_words_join_the_curves():
    random, is_glad = np.random.default_rng(1), np.arange(N) % 2
    notes = [" ".join(random.choice(list("abcdefghijkl"), 5) + "ed") for _ in range(N)]
    rows = X.assign(note=np.array(notes) + np.where(is_glad, " glad", " sad"))
    model = TableModel().fit(rows, CURVE + 4 * is_glad + NOISE / 3)
    assert model.model_ == "additive"
    assert r2_score(CURVE + 4 * is_glad, model.predict(rows)) > 0.95


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_a_class_that_a_fold_lacks(edges):
    y = np.array(list("bcd"))[np.digitize(CURVE + NOISE, edges)]
    groups = np.arange(N) % 10
    y[:40:10] = "a"
    model = TableModel().fit(X, y, groups=groups)
    assert model.model_ == "additive"
    assert all(np.isfinite(each["score"]) for each in model.comparison_)
    assert model.predict_proba(X).shape == (N, len(edges) + 2)
    assert model.score(X, y) > 0.65
