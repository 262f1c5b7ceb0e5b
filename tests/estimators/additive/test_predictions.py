"""The additive estimators recover what generated the data, and stay sound on hard tables."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from policies import policies
from scipy.special import softmax

from separatrix import AdditiveClassifier, AdditiveRegressor


@pytest.fixture
def random():
    return np.random.default_rng(0)


def curved(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] / 2


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "tweedie", "huber", "quantile"])
def test_each_family_recovers_its_mean(family, random):
    X, new = random.uniform(-2, 2, (2, 1500, 2))
    mean, has_log_link = np.exp(curved(X)), family in ("poisson", "gamma", "tweedie")
    y = {
        "gaussian": random.normal(curved(X), 0.5),
        "poisson": random.poisson(3 * mean) / 3,
        "gamma": random.gamma(4, mean / 4),
        "tweedie": random.gamma(random.poisson(6 * mean**0.5), mean**0.5 / 6),
    }.get(family, curved(X) + random.standard_cauchy(1500) / 4)
    model = AdditiveRegressor(family=family).fit(X, y)
    errors = (np.log if has_log_link else np.positive)(model.predict(new)) - curved(new)
    assert (model.family_, model.pairs_, model.certificate_.converged) == (family, [], True)
    assert np.sqrt(np.mean(errors**2)) < 0.1


def test_auto_chooses_the_link(random):
    X = random.uniform(-2, 2, (600, 2))
    for family, mean in (("gaussian", 2.2 + curved(X)), ("poisson", np.exp(curved(X)))):
        y = mean * random.gamma(100, 0.01, 600)
        assert AdditiveRegressor().fit(X, y).family_ == family


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_quantile_covers_its_share_of_new_rows(level, random):
    X = random.uniform(-2, 2, (12_000, 2))
    y = curved(X) + (3 + X[:, 1]) * random.exponential(0.3, len(X))
    is_below = y < AdditiveRegressor(quantile=level).fit(X[:2000], y[:2000]).predict(X)
    for half in (X[2000:, 1] < 0, X[2000:, 1] > 0):
        assert is_below[2000:][half].mean() == pytest.approx(level, abs=0.04)


def test_the_mean_is_in_proportion_to_the_exposure():
    frame, claims, *_ = policies(3000)
    model = AdditiveRegressor(exposure="years").fit(frame, claims)
    means = model.predict(frame)
    assert_allclose(model.predict(frame.assign(years=50 * frame.years)), 50 * means)
    assert means.sum() == pytest.approx(claims.sum(), rel=1e-3)
    rate = 0.3 * np.exp(0.7 * (frame.area == "city") - 0.02 * (frame.age - 45))
    assert np.log(means / frame.years / rate).std() < 0.12


def test_three_classes_get_their_probabilities(random):
    X = random.uniform(-2, 2, (2000, 2))
    scores = np.c_[curved(X), X[:, 0] * X[:, 1], np.zeros(2000)]
    y = np.array(["a", "b", "c"])[(scores + random.gumbel(size=scores.shape)).argmax(axis=1)]
    model = AdditiveClassifier().fit(X, y)
    assert model.pairs_ == [("x0", "x1")]
    assert np.abs(model.predict_proba(X) - softmax(scores, axis=1)).mean() < 0.04


@pytest.mark.parametrize("kind", [AdditiveClassifier, AdditiveRegressor])
@pytest.mark.parametrize("n_others", [0, 3])
def test_two_flags_that_matter_only_together_are_found(kind, n_others, random):
    X = np.c_[random.integers(2, size=(300, 2)), random.normal(size=(300, n_others))]
    truth = np.where(X[:, 0] == X[:, 1], -1, 1)
    model = kind().fit(X, truth * random.choice([1, -1], 300, p=[0.9, 0.1]))
    assert model.pairs_[0] == ("x0", "x1")
    assert_array_equal(np.sign(model.predict(X)), truth)


def test_a_target_that_few_values_decide_is_learnt_exactly(random):
    X, heights = np.arange(200)[:, None] % 10, random.normal(size=10)
    model = AdditiveRegressor().fit(np.c_[X, X**2], heights[X[:, 0]])
    assert_allclose(model.predict(np.c_[X, X**2])[:10], heights, atol=0.01)


def test_a_sharp_jump_is_placed_between_the_usual_knots(random):
    X = random.uniform(0, 1, (3000, 2))
    model = AdditiveRegressor().fit(X, random.normal(5 * (X[:, 0] > 0.4137) - 3, 0.1))
    assert_allclose(model.predict([[0.4117, 0.5], [0.4157, 0.5]]), [-3, 2], atol=0.1)


def test_missing_values_and_levels_have_heights_of_their_own(random):
    x, kind = random.normal(size=900), random.choice(["a", "b", "c", None], 900)
    x[:150] = np.nan
    y = np.nan_to_num(x, nan=4) + 2 * (kind == "b") - 2 * pd.isna(kind) + random.normal(0, 0.3, 900)
    model = AdditiveRegressor().fit(pd.DataFrame({"x": x, "kind": kind}), y)
    new = pl.DataFrame({"x": [None, 1.0, 0, 0, 0], "kind": ["a", "a", "b", None, "unseen"]})
    assert_allclose(model.predict(new)[:4], [4, 1, 2, -2], atol=0.15)
    assert abs(model.predict(new)[4]) < 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_dates_trend_goes_on_and_its_seasons_persist(frame, random):
    days = np.arange(4 * 365)
    dates = (np.datetime64("2020-01-06") + days).astype("datetime64[us]")
    mean = days / 100 + 2 * np.sin(2 * np.pi * days / 365.25) + 3 * (days % 7 > 4) - 10
    y = random.normal(mean, 0.5)
    model = AdditiveRegressor().fit(frame({"day": dates[:1095]}), y[:1095])
    assert np.sqrt(np.mean((model.predict(frame({"day": dates[1095:]})) - mean[1095:]) ** 2)) < 0.5


@pytest.mark.parametrize("family", ["auto", "gaussian", "poisson", "huber", "quantile"])
def test_predictions_are_flat_beyond_the_data_and_never_negative(family, random):
    X = random.uniform(0, 1, (400, 3))
    y = (X.sum(axis=1) - 1.5 + random.normal(0, 0.1, 400)).clip(0)
    model, far = AdditiveRegressor(family=family).fit(X, y), random.choice([-1e9, 1e9], (50, 3))
    assert_array_equal(model.predict(far), model.predict(far.clip(X.min(axis=0), X.max(axis=0))))
    assert 0 <= model.predict(far).min() <= model.predict(far).max() < 1.5 * y.max()


@pytest.mark.parametrize("kind", [AdditiveClassifier, AdditiveRegressor])
def test_labels_that_are_noise_keep_no_pair_and_score_at_chance(kind, random):
    ratios = []
    for _ in range(5):
        X, new = random.normal(size=(2, 600, 6))
        model = kind().fit(X, random.permutation(600) % 2 * 2 - 1)
        assert model.pairs_ == []
        # These are the expected losses on new rows, over those of a constant.
        if kind is AdditiveClassifier:
            ratios.append(-np.log2(model.predict_proba(new)).mean())
        else:
            ratios.append(1 + np.mean(model.predict(new) ** 2))
    assert np.mean(ratios) < 1.01


def test_useless_and_wild_columns_do_no_harm(random):
    X = random.uniform(-2, 2, (600, 2))
    y, wild = random.normal(curved(X), 0.3), X.copy()
    wild[:4, 0], wild[4, 1] = -9999, 1e30
    odd = {"constant": 7.0, "empty": np.nan, "nearly": np.r_[1.0, 2.0, np.full(598, np.nan)]}
    odd |= {"id": [f"row {k}" for k in range(600)], "tiny": 1e-300 * random.normal(size=600)}
    frame = pd.DataFrame({"a": wild[:, 0], "b": wild[:, 1], "copy": wild[:, 1]} | odd)
    model = AdditiveRegressor().fit(frame, y)
    assert np.std((model.predict(frame) - curved(X))[5:]) < 0.1
    assert model.feature_importances_[3:].max() < 0.05


@pytest.mark.parametrize("X", [np.ones((40, 2)), np.full((40, 1), np.nan)], ids=["ones", "empty"])
def test_with_nothing_to_learn_from_it_predicts_the_mean(X):
    y = np.arange(40) % 4 == 0
    assert_allclose(AdditiveRegressor().fit(X, 1.0 * y).predict(X), 0.25, atol=1e-4)
    assert_allclose(AdditiveClassifier().fit(X, y).predict_proba(X)[:, 1], 0.25, atol=1e-4)


@pytest.mark.parametrize("family", ["auto", "gamma", "huber", "quantile"])
def test_a_constant_target_is_predicted(family, random):
    X = random.normal(size=(50, 2))
    assert_allclose(AdditiveRegressor(family=family).fit(X, np.full(50, 0.1)).predict(X), 0.1, 1e-4)


def test_thirty_rows_give_a_sound_model(random):
    X = random.normal(size=(1030, 5))
    y = 2 * X[:, 0] + random.normal(size=1030)
    assert AdditiveRegressor().fit(X[:30], y[:30]).score(X[30:], y[30:]) > 0.6
    assert AdditiveClassifier().fit(X[:30], y[:30] > 0).score(X[30:], y[30:] > 0) > 0.75
