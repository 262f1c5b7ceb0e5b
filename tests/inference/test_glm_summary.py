"""Covariances, groups, offsets, marginal effects and nested tests, against statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.tools.numdiff import approx_fprime_cs

import separatrix as sx
from separatrix import summary
from separatrix.inference import errors

pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.DomainWarning",
    "ignore::statsmodels.tools.sm_exceptions.SpecificationWarning",
)

N, RANDOM = 400, np.random.default_rng(0)
Z = np.c_[RANDOM.normal(size=(N, 2)), RANDOM.random(N) < 0.4]
X, GROUPS, OFFSET = Z * [1, 100, 1] + [0, 2000, 0], RANDOM.integers(40, size=N), RANDOM.random(N)
SCORE = Z @ [0.3, -0.2, 0.4] + OFFSET + RANDOM.normal(0, 0.2, 40)[GROUPS]
COUNTS, AMOUNTS = 1.0 * RANDOM.poisson(np.exp(SCORE)), RANDOM.gamma(4, 250 * np.exp(SCORE))
CLAIMS, NUMBERS = RANDOM.gamma(2 * COUNTS, 50), SCORE + RANDOM.normal(size=N)
CLASSES = (SCORE[:, None] * [0, 1, -1] + RANDOM.gumbel(size=(N, 3))).argmax(axis=1)
WEIGHTS, ONES = RANDOM.uniform(0.3, 3, N), sm.add_constant(X)
LOG, IDENTITY, F = sm.families.links.Log(), sm.families.links.Identity(), sm.families
LOGISTIC, POISSON = sx.LogisticRegression(penalty=None), sx.PoissonRegressor(alpha=0)


def tweedie(power, link="log"):
    return sx.TweedieRegressor(power=power, link=link, alpha=0)


CASES = {
    "linear": (sx.LinearRegression(), NUMBERS, F.Gaussian()),
    "logistic": (LOGISTIC, 1 * (CLASSES == 1), F.Binomial()),
    "poisson": (POISSON, COUNTS, F.Poisson()),
    "gamma": (sx.GammaRegressor(alpha=0), AMOUNTS, F.Gamma(LOG)),
    "tweedie": (tweedie(1.4), CLAIMS, F.Tweedie(LOG, 1.4)),
    "inverse gaussian": (tweedie(3), AMOUNTS, F.InverseGaussian(LOG)),
    "log gaussian": (tweedie(0), AMOUNTS, F.Gaussian(LOG)),
    "identity gamma": (tweedie(2, "identity"), AMOUNTS, F.Gamma(IDENTITY)),
}
USUAL = list(CASES)[:5]
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}}


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def ours(model, X, y, sample_weight=None, **settings):
    model = clone(model).fit(X, y, sample_weight)
    return summary(model, X, y, sample_weight=sample_weight, **settings)


def theirs(name, columns=ONES, given=None, **settings):
    _, y, family = CASES[name]
    model = sm.GLM(y, columns, family, **given or {})
    use_t = name not in ("logistic", "poisson") and "cov_type" not in settings
    return model.fit(tol=1e-11, tol_criterion="params", use_t=use_t, **settings)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("asked", "settings"),
    [({}, {}), ({"robust": "HC0"}, {"cov_type": "HC0"}), ({"groups": GROUPS}, CLUSTERED)],
)
@pytest.mark.parametrize("has_offset", [False, True])
def test_errors_and_likelihoods(name, asked, settings, has_offset):
    (model, y, _), columns = CASES[name], np.c_[X, OFFSET] if has_offset else X
    found = ours(clone(model).set_params(offset=3 if has_offset else None), columns, y, **asked)
    expected = theirs(name, given={"offset": OFFSET * has_offset}, **settings)
    close(found.estimate[:4], expected.params)
    close(found.std_error[:4], expected.bse)
    close(found.covariance[:4, :4], expected.cov_params())
    close(np.c_[found.lower, found.upper][:4], expected.conf_int())
    np.testing.assert_allclose(found.p_value[:4], expected.pvalues, rtol=1e-5, atol=1e-12)
    close([found.deviance, found.log_likelihood], [expected.deviance, expected.llf])
    close([found.aic, found.bic], [expected.aic, expected.bic_llf])
    explained = 1 - expected.deviance / expected.null_deviance
    close(found.d2 or found.pseudo_r2 or found.r2, explained)
    if asked:
        wald = expected.wald_test(np.eye(4)[1:], scalar=True, use_f=False).statistic
        close(found.wald_statistic or 3 * found.f_statistic, wald)
    if has_offset:
        assert found.estimate[4] == 1
        assert np.isnan(found.std_error[4])
        assert not any("x3" in each for each in found.sentences)


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.parametrize("store", [pd.DataFrame, sparse.csr_array])
def test_weights_beside_an_offset(name, store):
    (model, y, _), columns = CASES[name], store(np.c_[OFFSET, X])
    model, own = clone(model).set_params(offset=0), [0, 2, 3, 4]
    given = {"offset": OFFSET, "var_weights": WEIGHTS}
    settings = {"cov_type": "HC0"} if name in ("logistic", "poisson") else {}
    found, expected = ours(model, columns, y, WEIGHTS), theirs(name, ONES, given, **settings)
    close(found.std_error[own], expected.bse)
    if name in ("gamma", "tweedie"):
        close(found.log_likelihood, expected.llf)
    found = ours(model, columns, y, WEIGHTS, groups=GROUPS)
    close(found.std_error[own], theirs(name, ONES, given, **CLUSTERED).bse)


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.parametrize("groups", [None, GROUPS])
def test_counted_rows_are_repeated_rows(name, groups):
    (model, y, _), counts = CASES[name], np.arange(N) % 3
    rows = np.arange(N).repeat(counts)
    counted = ours(model, X, y, counts, weights="counts", groups=groups)
    repeated = ours(model, X[rows], y[rows], groups=None if groups is None else groups[rows])
    close(counted.covariance, repeated.covariance)
    close(counted.bic, repeated.bic)
    close(counted.marginal_effects(), repeated.marginal_effects())


def test_groups_that_span_tiles_and_several_classes(monkeypatch):
    slices = errors.slices
    monkeypatch.setattr(errors, "slices", lambda count, _: slices(count, 7))
    labels = [f"firm {each}" for each in GROUPS]
    expected = sm.OLS(NUMBERS, ONES).fit(**CLUSTERED)
    found = ours(sx.LinearRegression(), X, NUMBERS, groups=labels)
    close(found.covariance, expected.cov_params())
    close([found.f_statistic, found.model_p_value], [expected.fvalue, expected.f_pvalue])
    expected = sm.MNLogit(CLASSES, ONES).fit(disp=0, **CLUSTERED)
    found = ours(LOGISTIC, X, CLASSES, groups=labels)
    close(found.covariance, expected.cov_params())
    assert (found.n_groups, found.likelihood_ratio) == (40, None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": GROUPS[1:]}, "groups has 399"),
        ({"groups": np.c_[GROUPS, GROUPS]}, "one label"),
        ({"groups": np.where(np.arange(N) == 5, np.nan, GROUPS)}, "position 5"),
        ({"groups": 0 * GROUPS}, "two groups"),
        ({"groups": GROUPS, "robust": "HC1"}, "not both"),
        ({"robust": "HC3"}, "least squares"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ours(POISSON, X, COUNTS, **settings)


def test_few_groups_bring_a_warning_and_no_overall_test():
    found = ours(POISSON, X, COUNTS, groups=GROUPS % 3)
    assert "With so few" in found.notes[0]
    assert found.model_p_value is None


def test_rate_ratios_and_overdispersion():
    y = 1.0 * np.random.default_rng(0).poisson(AMOUNTS / 200)
    found, model = ours(POISSON, X, y), sm.GLM(y, ONES, F.Poisson())
    expected = model.fit(tol=1e-12)
    close(found.rate_ratio, np.exp(expected.params))
    close(np.c_[found.rate_ratio_lower, found.rate_ratio_upper], np.exp(expected.conf_int()))
    close(found.pseudo_r2, expected.pseudo_rsquared("mcf"))
    assert "overdispersed=True" in found.notes[0]
    assert "rate_ratio_lower" in repr(pickle.loads(pickle.dumps(found)))
    found, expected = ours(POISSON, X, y, overdispersed=True), model.fit(scale="X2", tol=1e-12)
    close([*found.std_error, found.dispersion], [*expected.bse, expected.scale])
    assert found.aic is None
    assert not ours(POISSON, X, np.random.default_rng(0).poisson(np.exp(Z[:, 0]))).notes


@pytest.mark.parametrize("name", ["poisson", "tweedie"])
@pytest.mark.parametrize("share", [0.1, 1])
def test_a_level_of_zeros_costs_only_its_own_error(name, share):
    model, y, family = CASES[name]
    flag = (y == 0) & (np.arange(N) < share * N)
    with pytest.warns(ConvergenceWarning, match="separation"):
        found = ours(model, np.c_[X, flag], y)
    expected = sm.GLM(y[~flag], ONES[~flag], family).fit(tol=1e-11, tol_criterion="params")
    close(found.std_error, [*expected.bse, np.nan])
    assert f"{flag.sum()} rows that are all zero" in found.notes[0]
    assert found.likelihood_ratio_test(ours(model, X, y)).df == 1
    assert found.marginal_effects()["std_error"].isna().tolist() == [False, False, False, True]


@pytest.mark.parametrize("name", USUAL)
def test_other_rows_are_refused(name):
    model, y, _ = CASES[name]
    y = y if name == "logistic" else y * 1e9
    with pytest.raises(ValueError, match="not the rows"):
        summary(clone(model).fit(X, y), X[:200], y[:200])


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma"])
def test_marginal_effects(name, store, discrete):
    model, y, _ = CASES[name]
    found = ours(model, store(X), y, groups=GROUPS).marginal_effects(discrete=discrete)
    expected = theirs(name, **CLUSTERED).get_margeff(dummy=discrete)
    close(found["estimate"], expected.margeff)
    close(found["std_error"], expected.margeff_se)


def test_marginal_effects_on_several_classes_and_in_the_user_s_units():
    model = make_pipeline(StandardScaler(), clone(LOGISTIC)).fit(Z, CLASSES)
    found = summary(model, Z, CLASSES).marginal_effects()
    expected = sm.MNLogit(CLASSES, sm.add_constant(Z)).fit(disp=0).get_margeff()
    close(found["estimate"], expected.margeff.ravel("F"))
    close(found["std_error"], expected.margeff_se.ravel("F"))


def test_a_line_is_its_own_marginal_effect_unless_the_column_has_a_square():
    found = ours(sx.LinearRegression(), np.c_[X, X[:, 0] ** 2], NUMBERS)
    effects = found.marginal_effects()
    close(effects[1:3], found.to_frame()[effects.columns][2:4])
    assert effects["estimate"].isna().tolist() == [True, False, False, True]


def test_a_table_compares_levels_with_their_reference_and_names_its_groups():
    frame = pd.DataFrame({"age": X[:, 1], "plan": np.array([*"aabc"])[np.arange(N) % 4]})
    y, flags = CASES["logistic"][1], np.c_[frame["plan"] == "b", frame["plan"] == "c"]
    model = sx.TableModel("logit").fit(frame, y)
    found = summary(model, frame.assign(firm=GROUPS), y, groups="firm").marginal_effects()
    expected = theirs("logistic", np.c_[ONES[:, [0, 2]], flags], **CLUSTERED)

    def effect(w):
        rest = ONES[:, [0, 2]] @ w[:2]
        return (1 / (1 + np.exp(-rest - w[2])) - 1 / (1 + np.exp(-rest))).mean()

    gradient = approx_fprime_cs(expected.params, effect)
    error = np.sqrt(gradient @ expected.cov_params() @ gradient)
    close(found.loc["plan = b"][:2], [effect(expected.params), error])


@pytest.mark.parametrize("name", USUAL)
def test_nested_models(name):
    model, y, _ = CASES[name]
    small, large = ours(model, 3 * X[:, :1] + 1, y), ours(model, X, y)
    found, full = large.likelihood_ratio_test(small), theirs(name)
    statistic = (theirs(name, ONES[:, :2]).deviance - full.deviance) / full.scale
    assert found == small.likelihood_ratio_test(large)
    if name == "linear":
        full, part = sm.OLS(y, ONES).fit(), sm.OLS(y, ONES[:, :2]).fit()
        close(found[3:], full.compare_f_test(part)[:2])
        statistic = full.compare_lr_test(part)[0]
    close(found[:3], [statistic, 2, stats.chi2.sf(statistic, 2)])


def test_an_offset_is_nested_in_a_free_column_and_may_stand_alone():
    fixed, both = clone(POISSON).set_params(offset=0), np.c_[OFFSET, X]
    alone, beside = ours(fixed, both[:, :1], COUNTS), ours(fixed, both, COUNTS)
    close(alone.std_error[0], COUNTS.sum() ** -0.5)
    close(beside.likelihood_ratio_test(alone).statistic, beside.likelihood_ratio)
    assert beside.likelihood_ratio_test(ours(POISSON, both, COUNTS)).df == 1
    with pytest.raises(ValueError, match="not nested"):
        alone.likelihood_ratio_test(ours(POISSON, X, COUNTS))


@pytest.mark.parametrize(
    ("model", "columns", "y", "settings", "message"),
    [
        (POISSON, np.c_[X[:, 0], OFFSET], COUNTS, {}, "not nested"),
        (POISSON, X[::-1, :1], COUNTS, {}, "not nested"),
        (POISSON, X[1:, :1], COUNTS[1:], {}, "same rows"),
        (POISSON, X[:, :1], COUNTS[::-1], {}, "same rows"),
        (POISSON, 2 * X, COUNTS, {}, "nothing to test"),
        (POISSON, X[:, :1], COUNTS, {"groups": GROUPS}, "clustered"),
        (sx.LinearRegression(), X[:, :1], COUNTS, {}, "family"),
        (sx.PoissonRegressor(), X[:, :1], COUNTS, {}, r"PoissonRegressor\(alpha=0\)"),
    ],
)
def test_models_that_cannot_be_compared_are_refused(model, columns, y, settings, message):
    with pytest.raises(ValueError, match=message):
        ours(POISSON, X, COUNTS).likelihood_ratio_test(ours(model, columns, y, **settings))


@pytest.mark.parametrize(
    "model",
    [
        linear_model.PoissonRegressor(),
        linear_model.GammaRegressor(),
        linear_model.TweedieRegressor(power=1.5),
        linear_model.TweedieRegressor(),
    ],
    ids=repr,
)
def test_scikit_learn_s_models_are_read_by_their_link(model):
    found = ours(model, Z, AMOUNTS)
    predicted = model.fit(Z, AMOUNTS).predict(Z)
    close(found.r2, 1 - np.mean((AMOUNTS - predicted) ** 2) / AMOUNTS.var())
    assert ("multiplies" in found.sentences[0]) == bool(getattr(model, "power", 1))
    close(found.d2 or found.r2, model.score(Z, AMOUNTS))
    assert found.p_value is None


def test_a_constant_target_is_not_tested_against_a_constant():
    found = ours(CASES["gamma"][0], X, np.full(N, 3.0))
    assert found.d2 is found.model_p_value is None


def test_a_factor_close_to_one_keeps_the_digits_of_its_interval():
    found = ours(POISSON, Z[:, :1] * 45, COUNTS)
    assert f"({found.rate_ratio_lower[1]:.4g} to {found.rate_ratio_upper[1]:.4g})" in repr(found)
