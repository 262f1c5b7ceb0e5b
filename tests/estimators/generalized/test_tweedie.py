"""Poisson, gamma and Tweedie regression."""

import dask
import dask.array as da
import numpy as np
import pytest
from devices import on_device
from regression_oracles import conic_tweedie, solution_of, tweedie_objective
from scipy import sparse
from sklearn import linear_model, model_selection

import separatrix as sx
from separatrix.estimators.base.monitor import SeparationWarning


def drawn(power, n_rows=200, level=1.0, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    means = np.exp(level + X @ [0.5, -0.4, 0.2, 0])
    if power == 1:
        return X, 1.0 * random.poisson(means)
    return X, random.gamma(3, means / 3) * (random.random(n_rows) < 0.6 if 1 < power < 2 else 1)


@pytest.mark.parametrize("power", [1, 1.1, 1.5, 1.9, 2])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.1, 0), (0.05, 0.7)])
def test_the_objective_is_a_conic_solvers(power, alpha, l1_ratio):
    X, y = drawn(power)
    X, weights = X * [1, 1e4, 1e-2, 1] + [0, 3e5, 0, 2000], np.resize([1, 3, 0.5], len(y))
    model = sx.TweedieRegressor(power=power, alpha=alpha, l1_ratio=l1_ratio).fit(X, y, weights)
    ours, least = (
        tweedie_objective(X, y, weights, each, power, alpha, l1_ratio)
        for each in (solution_of(model), conic_tweedie(X, y, weights, power, alpha, l1_ratio))
    )
    assert ours == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize(
    ("power", "link"), [(0, "auto"), (0, "log"), (-1, "log"), (3, "auto"), (2, "identity")]
)
def test_other_powers_and_links_agree_with_scikit_learn(power, link):
    X, y = drawn(2)
    y = y + 8 if link == "identity" else y - (power <= 0)
    settings = {"power": power, "link": link, "alpha": 0.01}
    ours = sx.TweedieRegressor(**settings).fit(X, y)
    theirs = linear_model.TweedieRegressor(**settings, tol=1e-10, max_iter=5000).fit(X, y)
    np.testing.assert_allclose(solution_of(ours), solution_of(theirs), atol=3e-5)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)


def in_partitions(array):
    return da.from_array(array, (70, *array.shape[1:]))


@pytest.mark.parametrize("store", [sparse.csr_array, in_partitions, on_device])
@pytest.mark.parametrize("power", [1, 1.5])
def test_every_storage_gives_the_same_fit_and_score(store, power):
    X, y = drawn(power)
    model = sx.TweedieRegressor(power=power, alpha=0.01, offset=2)
    expected, score = solution_of(model.fit(X, y)), model.score(X, y)
    with dask.config.set(scheduler="sync"):
        np.testing.assert_allclose(solution_of(model.fit(store(X), y)), expected, atol=1e-6)
        assert model.score(store(X), y) == pytest.approx(score)


def test_an_offset_gives_the_fit_of_rates_weighted_by_exposure():
    X, y = drawn(1)
    exposure = np.random.default_rng(1).lognormal(8, 2, len(y))
    counts = np.round(y * exposure / 100)
    model = sx.PoissonRegressor(alpha=0, offset=-1).fit(np.c_[X, np.log(exposure)], counts)
    rates = sx.PoissonRegressor(alpha=0).fit(X, counts / exposure, exposure)
    assert model.coef_[-1] == 1
    np.testing.assert_allclose(np.delete(solution_of(model), 4), solution_of(rates), atol=1e-6)


def test_least_squares_takes_an_offset_from_the_target():
    X, y = drawn(2)
    model = sx.LinearRegression(offset=0).fit(X, y)
    expected = np.linalg.lstsq(np.c_[X[:, 1:], np.ones(len(y))], y - X[:, 0])[0]
    np.testing.assert_allclose(solution_of(model), [1, *expected], atol=1e-9)


@pytest.mark.parametrize("level", [14, 30])
def test_raw_columns_and_huge_counts_do_not_overflow(level):
    X, y = drawn(1, level=level)
    model = sx.PoissonRegressor(alpha=0).fit(X * 1e6 + 1e9, y)
    np.testing.assert_allclose(model.coef_ * 1e6, [0.5, -0.4, 0.2, 0], atol=np.exp(-level / 2))


@pytest.mark.parametrize("power", [1.01, 1.5, 1.99])
def test_rare_heavy_claims_do_not_stall(power):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 4))
    y = (random.random(3000) < 0.03) * random.lognormal(7 + X[:, 0], 2.5)
    model = sx.TweedieRegressor(power=power, alpha=0).fit(X, y)
    slopes = (model.predict(X) - y) * model.predict(X) ** (1 - power)
    assert abs(slopes @ X).max() < 1e-6 * abs(slopes).sum()
    assert model.n_iter_ < 30


@pytest.mark.parametrize("coef", [0, 0.5])
@pytest.mark.parametrize("kind", [sx.PoissonRegressor, sx.GammaRegressor])
def test_an_exact_fit_is_converged(kind, coef):
    X = drawn(1)[0]
    model = kind(alpha=0).fit(X, 3 * np.exp(coef * X[:, 0]))
    np.testing.assert_allclose(solution_of(model), [coef, 0, 0, 0, np.log(3)], atol=1e-9)


def test_a_search_has_scikit_learns_scores():
    (X, y), grid = drawn(1), {"alpha": [0.001, 0.03, 0.1, 3]}
    ours = sx.GridSearchCV(sx.PoissonRegressor(), grid, refit=False)
    theirs = model_selection.GridSearchCV(linear_model.PoissonRegressor(tol=1e-10), grid)
    scores = [each.fit(X, y).cv_results_["mean_test_score"] for each in (ours, theirs)]
    np.testing.assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize(("kind", "value"), [(sx.PoissonRegressor, -1), (sx.GammaRegressor, 0)])
def test_a_target_out_of_range_names_its_row(kind, value):
    X, y = drawn(2)
    y[[3, 17]] = value
    with pytest.raises(ValueError, match=f"y is {value} in row 17"):
        kind().fit(X, y, np.arange(len(y)) != 3)


def test_a_target_of_only_zeros_is_refused():
    with pytest.raises(ValueError, match="never above 0"):
        sx.PoissonRegressor().fit([[1], [2]], [0, 0])


@pytest.mark.parametrize(
    "settings", [{"alpha": 0}, {"alpha": 0, "offset": 0}, {"penalty_weights": {4: 0}}]
)
def test_a_level_of_only_zeros_is_separation(settings):
    X, y = drawn(1, level=0)
    X = np.c_[X, (y == 0) & (X[:, 3] > 0), (y > 0) & (X[:, 3] > 0)]
    with pytest.warns(SeparationWarning, match="column 4 can single out") as caught:
        model = sx.PoissonRegressor(**settings).fit(X, y)
    assert caught[0].message.features == [4]
    assert not model.certificate_.converged
    predicted = model.predict(X)
    assert predicted[X[:, 4] == 1].max() < 1e-6
    assert predicted.sum() == pytest.approx(y.sum(), rel=1e-4)  # The other rows are still fitted.


@pytest.mark.parametrize(("reach", "solver"), [(3, "newton-cholesky"), (70, "proximal-newton")])
def test_an_offset_needs_the_solver_for_bounds_only_if_it_is_huge(reach, solver):
    X, y = drawn(2)
    offsets = np.linspace(-reach, reach, len(y))
    model = sx.GammaRegressor(alpha=0, offset=4).fit(np.c_[X, offsets], y * np.exp(offsets))
    expected = sx.GammaRegressor(alpha=0).fit(X, y)
    assert model.solver_ == solver
    np.testing.assert_allclose(model.coef_[:4], expected.coef_, atol=1e-5)
