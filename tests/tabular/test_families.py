"""Tables of counts, amounts and quantiles, with and without an exposure."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from policies import policies
from sklearn import metrics

from separatrix import TableModel, explain, load, plot, save
from separatrix.estimators.base.monitor import SeparationWarning
from separatrix.io.table import TableError
from separatrix.tabular.estimands import Estimand
from separatrix.tabular.metrics import METRICS, Predictions, best_constant
from separatrix.tabular.tenths import by_tenth

X, CLAIMS, PAID, PRICE = policies()
FLAGS = pd.get_dummies(X["area"], dtype=float).drop(columns="town")
DESIGN = sm.add_constant(pd.concat([X["age"], FLAGS], axis=1))
FREE = {"settings": {"alpha": 0}, "cv": 2}


@pytest.mark.parametrize(
    ("options", "y", "family"),
    [
        ({}, CLAIMS, sm.families.Poisson()),
        ({"power": 1.3}, PAID, sm.families.Tweedie(var_power=1.3)),
        ({"model": "gamma"}, PRICE, sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_an_exposure_is_the_offset_of_statsmodels(options, y, family):
    model = TableModel(exposure="years", **FREE, **options).fit(X, y)
    oracle = sm.GLM(y, DESIGN, family, exposure=X["years"]).fit(tol=1e-13)
    np.testing.assert_allclose(model.predict(X), oracle.fittedvalues, 1e-4)
    effects = model.coefficients().set_index("term")
    assert sorted(effects.index) == ["age", "area = city", "area = farm"]
    assert effects["reference"].to_dict() == dict.fromkeys(effects.index, "town") | {"age": None}
    found = effects.loc[["age", "area = city", "area = farm"], "rate_ratio"]
    np.testing.assert_allclose(found, np.exp(oracle.params[1:]), 1e-4)
    null = sm.GLM(y, DESIGN[["const"]], family, exposure=X["years"]).fit(tol=1e-13)
    assert model.constant_[0] == pytest.approx(np.exp(null.params["const"]))


@pytest.mark.parametrize(
    ("options", "name", "metric"),
    [
        ({"exposure": "years"}, "poisson", "deviance"),
        ({"model": "tweedie", "power": 1.2}, "tweedie", "deviance"),
        ({"power": 1.2}, "additive", "deviance"),
        ({"model": "gamma"}, "gamma", "deviance"),
        ({"model": "huber"}, "huber", "mae"),
        ({"model": "quantile", "quantile": 0.8}, "quantile", "pinball"),
        ({"quantile": 0.8}, "additive", "pinball"),
    ],
)
def test_each_is_tuned_by_its_own_loss_and_saves_and_explains(options, name, metric, tmp_path):
    model = TableModel(cv=2, **options).fit(X, PRICE)
    assert (model.model_, model.metric_) == (name, metric)
    save(model, tmp_path / "m.model")
    predicted = load(tmp_path / "m.model").predict(X)
    assert (predicted == model.predict(X)).all()
    reasons = explain(model, X)
    scores = reasons.base + reasons.contributions.sum(axis=1)
    np.testing.assert_allclose(np.exp(scores) if metric == "deviance" else scores, predicted)
    if metric == "pinball":
        assert np.mean(predicted >= PRICE) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("name", ["gamma", "tweedie", "huber", "quantile"])
def test_the_target_s_unit_does_not_decide_the_penalty(name):
    small, large = (TableModel(name, cv=2).fit(X, PRICE * unit) for unit in (1, 1e6))
    np.testing.assert_allclose(large.predict(X), 1e6 * small.predict(X), 1e-3)


def test_predictions_are_in_proportion_to_the_exposure_which_is_no_feature():
    model = TableModel(exposure="Years", cv=2).fit(X, CLAIMS)
    np.testing.assert_allclose(model.predict(X.assign(years=3 * X["years"])), 3 * model.predict(X))
    assert model.predict(X).sum() == pytest.approx(CLAIMS.sum(), 1e-5)
    with pytest.raises(TableError, match="needs column 'years'"):
        model.predict(X.drop(columns="years"))
    for wrong in (0, -1, np.nan):
        rows = X.assign(years=X["years"].mask(X.index.isin([6, 9]), wrong))
        for use in (model.predict, lambda rows: TableModel(exposure="years").fit(rows, CLAIMS)):
            with pytest.raises(TableError, match=r"in row 7 \(1 more .* An exposure must be"):
                use(rows)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"model": "poisson"}, CLAIMS.mask(X.index == 4, -1), "in row 5, but this model needs"),
        (
            {"model": "gamma"},
            PRICE.mask(X.index == 2, 0),
            "row 3, but this model needs a target ab",
        ),
        ({"power": 2.5}, PAID, "needs a target above zero"),
        ({"model": "poisson"}, X["area"].rename("y"), "does not predict classes"),
        ({"model": "ridge", "exposure": "years"}, PRICE, "'ridge' takes no exposure"),
        ({"quantile": 0.9, "exposure": "years"}, PRICE, "'quantile' takes no exposure"),
        ({"model": "gamma", "power": 1.5}, PRICE, "takes no power"),
        ({"quantile": 90}, PRICE, "'quantile' parameter"),
        ({"quantile": 0.9, "settings": {"quantile": 0.1}}, PRICE, "given twice"),
        ({"exposure": "years", "settings": {"offset": 1}}, PRICE, "sets the offset"),
        ({"exposure": "area"}, PRICE, "where a number belongs"),
        ({"exposure": "years", "drop": ["age", "area"]}, PRICE, "'years' is the exposure"),
        ({"metric": "pinball"}, PRICE, "does not suit"),
        ({"quantile": 0.9, "metric": "r2"}, PRICE, "does not suit"),
    ],
)
def test_bad_requests(options, y, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        TableModel(**options).fit(X, y)


def test_a_level_with_only_zeros_is_named():
    with pytest.warns(SeparationWarning, match="A target of zero .* 'area = farm'"):
        TableModel("poisson", **FREE).fit(X, CLAIMS.mask(X["area"] == "farm", 0))


@pytest.mark.parametrize(
    ("sizes", "task"),
    [
        ({0: 350, 1: 40, 2: 8, 3: 2}, "regression"),
        ({0: 240, 1: 20, 2: 45, 3: 40, 4: 30, 5: 15, 6: 6, 7: 3, 9: 1}, "regression"),
        ({0: 240, 1: 60, 2: 50, 3: 50}, "classification"),
        ({0: 280, 1: 80, 2: 40}, "classification"),
        ({0: 150, 1: 150, 2: 95, 3: 5}, "classification"),
        ({1: 350, 2: 40, 3: 8, 4: 2}, "classification"),
        ({0: 350, 10: 40, 20: 8, 30: 2}, "classification"),
        ({0: 390, 1: 10}, "classification"),
    ],
)
def test_counts_are_numbers_but_ratings_and_codes_are_classes(sizes, task):
    y = np.repeat(list(sizes), list(sizes.values()))
    model = TableModel("ridge", settings={"alpha": 1}, cv=2).fit(X[:400], y)
    assert model.task_ == task
    assert any("read as counts" in note for note in model.notes_) == (task == "regression")
    assert TableModel("poisson", settings={"alpha": 1}, cv=2).fit(X[:400], y).task_ == "regression"


def test_a_column_that_tells_the_zeros_apart_is_a_giveaway():
    model = TableModel(exposure="years", settings={"alpha": 1}, cv=2)
    assert model.fit(X.assign(paid=PAID), CLAIMS).giveaways_ == ["paid"]


@pytest.mark.parametrize(
    ("name", "estimand", "oracle", "options"),
    [
        ("deviance", Estimand(1.0), metrics.mean_poisson_deviance, {}),
        ("deviance", Estimand(1.5), metrics.mean_tweedie_deviance, {"power": 1.5}),
        ("d2", Estimand(1.5), metrics.d2_tweedie_score, {"power": 1.5}),
        ("pinball", Estimand(quantile=0.9), metrics.mean_pinball_loss, {"alpha": 0.9}),
        ("d2", Estimand(quantile=0.9), metrics.d2_pinball_score, {"alpha": 0.9}),
        ("d2", Estimand(is_robust=True), metrics.d2_absolute_error_score, {}),
    ],
)
def test_scores_are_those_of_scikit_learn(name, estimand, oracle, options):
    y, predicted, weights = PAID.to_numpy(), PRICE.to_numpy(), np.arange(len(X)) % 3 + 1.0
    found = METRICS[name].estimate(Predictions(y, predicted, weights, estimand=estimand))
    repeated = (each.repeat(weights.astype(int)) for each in (y, predicted))
    assert METRICS[name].shown(found.value) == pytest.approx(oracle(*repeated, **options))


def test_tenths_compare_rates_and_keep_ties_together():
    years, y, ones = X["years"].to_numpy(), CLAIMS.to_numpy(), np.ones(len(X))
    is_city = (X["area"] == "city").to_numpy()
    predicted = years * np.where(is_city, 0.7, 0.3)
    rows = Predictions(y, predicted, ones, estimand=Estimand(1.0), exposures=years)
    tenths = by_tenth(rows)
    np.testing.assert_allclose(tenths.predicted, [0.3, 0.7])
    rates = [y[side].sum() / years[side].sum() for side in (~is_city, is_city)]
    np.testing.assert_allclose(tenths.found, rates)
    assert best_constant(rows)[0] == pytest.approx(y.sum() / years.sum())


def test_a_fold_with_only_zeros_to_learn_from_is_passed_over():
    model = TableModel("poisson", settings={"alpha": 1}).fit(X[:20], np.eye(20)[3])
    assert model.predict(X[:20]).sum() == pytest.approx(1, 1e-4)


def test_plots_suit_the_estimand():
    def drawn(draw, model, y):
        return draw(model, X, y, ax=Figure().add_subplot())

    counts = TableModel(exposure="years", **FREE).fit(X, CLAIMS)
    expected = counts.predict(X)
    heights = drawn(plot.residuals, counts, CLAIMS).collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(np.sort(heights), np.sort((CLAIMS - expected) / expected**0.5))
    assert drawn(plot.calibration, counts, CLAIMS).get_ylabel() == "true rate"
    names = drawn(plot.coefficients, counts, CLAIMS).get_yticklabels()
    assert {each.get_text() for each in names} == {"age", "area = city", "area = farm"}
    bound = TableModel(quantile=0.8, **FREE).fit(X, PRICE)
    shares = drawn(plot.calibration, bound, PRICE).lines[1].get_ydata()
    assert np.mean(shares) == pytest.approx(0.8, abs=0.02)
