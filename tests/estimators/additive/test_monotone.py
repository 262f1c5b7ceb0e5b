"""A monotone column is so at every point, whatever the other columns hold."""

import numpy as np
import pytest

from separatrix import AdditiveClassifier, AdditiveRegressor


def sample(n_rows=500):
    """The score mostly rises with the first column and falls with the second, but not always."""
    random = np.random.default_rng(0)
    X = np.c_[random.uniform(-2, 2, (n_rows, 3)), random.integers(3, size=n_rows)]
    a, b, c, kind = X.T
    score = 1.5 * (a - b) + np.sin(4 * a) + a * b + a * c + 1.5 * b * (kind - 1)
    X[random.random(X.shape) < 0.05] = np.nan
    return X, score + random.logistic(size=n_rows) / 2


def steps(model, X, column):
    """Return the scores' steps along a dense line through each of many new points."""
    random, line = np.random.default_rng(1), np.linspace(-2.5, 2.5, 400)
    points = random.permuted(X, axis=0)[:200]
    points[:100, :3] *= random.uniform(0.7, 1.3, (100, X.shape[1]))[:, :3]
    grid = points.repeat(len(line), axis=0)
    grid[:, column] = np.tile(line, len(points))
    scores = getattr(model, "decision_function", model.predict)(grid)
    return np.diff(scores.reshape(len(points), -1))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (AdditiveRegressor(pairs=3), np.positive),
        (AdditiveRegressor(pairs=[(0, 1)], family="gamma"), lambda y: np.exp(y / 4)),
        (AdditiveRegressor(pairs=[(1, 3)], quantile=0.8), np.positive),
        (AdditiveClassifier(pairs=[(0, 1), (0, 2)]), np.sign),
    ],
    ids=["found", "gamma", "quantile", "classes"],
)
def test_two_columns_are_monotone_everywhere(model, target):
    X, y = sample()
    model.set_params(increasing=[0], decreasing=[1], categorical=[3]).fit(X, target(y))
    assert model.certificate_.converged
    assert {"x0", "x1"} & set(model.pairs_[0])
    for column, sign in ((0, 1), (1, -1)):
        found = sign * steps(model, X, column)
        assert found.min() > -1e-9
        assert found.sum(axis=1).mean() > 1


@pytest.mark.parametrize("pairs", [0, [(0, 1)]])
def test_data_that_contradict_the_constraint_give_a_flat_curve(pairs):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (500, 2))
    y = X[:, 1] - 2 * X[:, 0] + random.normal(size=500) / 4
    model = AdditiveRegressor(increasing=[0], pairs=pairs).fit(X, y)
    assert steps(model, X, 0).min() > -1e-9
    assert steps(model, X, 0).sum(axis=1).max() < 0.1
    assert model.predict([[0, 1], [0, -1]]) @ [1, -1] == pytest.approx(2, abs=0.5)


def test_a_true_constraint_costs_nothing():
    random = np.random.default_rng(0)
    X, new = random.uniform(-2, 2, (2, 500, 2))
    truth = [np.tanh(3 * each[:, 0]) * (3 + each[:, 1]) for each in (X, new)]
    y = truth[0] + random.normal(size=500)
    free, held = (
        np.std(AdditiveRegressor(increasing=columns).fit(X, y).predict(new) - truth[1])
        for columns in ([], [0])
    )
    assert held < 1.1 * free


def test_a_fit_cut_short_warns_and_is_still_monotone():
    X, y = sample(300)
    with pytest.warns(UserWarning, match="max_iter"):
        model = AdditiveRegressor(increasing=[0], pairs=[(0, 1)], max_iter=2).fit(X, y)
    assert steps(model, X, 0).min() > -1e-9


@pytest.mark.parametrize("values", [[3.0], [0.0, 1.0], [0.0, np.nan], [0.0, 0.0, 1.0, 2.0, 1e12]])
def test_a_column_of_few_values_may_be_monotone(values):
    X, y = sample(200)
    X[:, 0] = np.resize(values, 200)
    model = AdditiveRegressor(decreasing=[0]).fit(X, y)
    assert steps(model, X, 0).max() < 1e-9
    assert model.score(X, y) > 0.2
