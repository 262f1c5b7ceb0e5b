"""A linear model under the user's own loss."""

import numpy as np
import pytest
from oracles import dense_data
from regression_oracles import conic_quantile, quantile_objective, solution_of
from scipy import sparse
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from svm_oracles import conic_linear, linear_objective, table_of

import separatrix as sx


class Logistic:
    """It is written as a student would, so that it overflows far from the boundary."""

    def value(self, y, score):
        return np.log(1 + np.exp(-y * score))

    def gradient(self, y, score):
        return -y / (1 + np.exp(y * score))

    def curvature(self, y, score):
        return np.exp(y * score) / (1 + np.exp(y * score)) ** 2


CROSS_ENTROPY = (
    lambda y, s: np.logaddexp(0, s) - y * s,
    lambda y, s: expit(s) - y,
    lambda y, s: expit(s) * expit(-s),
)
HINGE = lambda y, s: np.maximum(0, 1 - y * s), lambda y, s: -y * (y * s < 1), lambda y, s: 0
SQUARES = lambda y, s: (s - y) ** 2 / 2, lambda y, s: s - y, lambda y, s: 1
ABSOLUTE = lambda y, s: abs(s - y), lambda y, s: np.sign(s - y), lambda y, s: 0 * s
POISSON = lambda y, s: np.exp(s) - y * s, lambda y, s: np.exp(s) - y, lambda y, s: np.exp(s)
CAUCHY = (
    lambda y, s: np.log1p((s - y) ** 2),
    lambda y, s: 2 * (s - y) / (1 + (s - y) ** 2),
    lambda y, s: 2 * (1 - (s - y) ** 2) / (1 + (s - y) ** 2) ** 2,
)


def numbers(unit=1.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    return X, unit * (5 + X @ [1, -1, 0] + random.normal(size=200))


@pytest.mark.parametrize("loss", [Logistic(), CROSS_ENTROPY])
@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], ["no", "yes"]])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_either_spelling_of_the_logistic_loss_takes_any_labels(loss, labels, l1_ratio):
    X, y = dense_data()
    X, y = X * np.geomspace(1, 1e4, X.shape[1]), np.take(labels, y)
    model = sx.LinearModel(loss, alpha=1 / len(y), l1_ratio=l1_ratio).fit(X, y)
    expected = sx.LogisticRegression(l1_ratio=l1_ratio, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-4)
    assert is_classifier(model)
    assert model.score(X, y) == expected.score(X, y)


def test_several_classes_each_have_a_model_against_the_rest():
    X, y = dense_data(classes=3)
    model = sx.LinearModel(Logistic(), alpha=1 / len(y)).fit(sparse.csr_array(X), y)
    expected = sx.LogisticRegression(multi_class="ovr", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(table_of(model), table_of(expected), atol=1e-5)


def test_a_hinge_reaches_a_conic_solvers_optimum():
    X, y = dense_data()
    model = sx.LinearModel(HINGE, alpha=1 / len(y)).fit(X, y)
    settings = sx.LinearSVC(loss="hinge").get_params()
    least = linear_objective(X, y, conic_linear(X, y, settings), settings)
    assert linear_objective(X, y, table_of(model), settings) == pytest.approx(least, rel=2e-6)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_regression_is_right_in_any_units(unit):
    X, y = numbers(unit)
    expected = solution_of(sx.LinearRegression().fit(X, y))
    np.testing.assert_allclose(solution_of(sx.LinearModel(SQUARES).fit(X, y)), expected, rtol=1e-6)
    rows = X, y, np.ones(len(y))
    ours, least = (
        quantile_objective(*rows, each, 0.5, 0)
        for each in (solution_of(sx.LinearModel(ABSOLUTE).fit(X, y)), conic_quantile(*rows, 0.5, 0))
    )
    assert ours / least == pytest.approx(1, rel=2e-6)


def test_counts_of_zero_and_one_are_numbers_under_a_loss_that_cannot_classify():
    X, y = dense_data()
    model = sx.LinearModel(POISSON, offset=0).fit(X, y)
    expected = sx.PoissonRegressor(alpha=0, offset=0).fit(X, y)
    np.testing.assert_allclose(np.exp(model.predict(X)), expected.predict(X), rtol=1e-4)


def test_a_loss_that_is_not_convex_reaches_a_stationary_point():
    X, y = numbers()
    model = sx.LinearModel(CAUCHY).fit(X, y)
    np.testing.assert_allclose(CAUCHY[1](y, model.predict(X)) @ X / len(y), 0, atol=1e-4)
    np.testing.assert_allclose(model.coef_, [1, -1, 0], atol=0.3)


def test_separable_classes_with_no_penalty_warn():
    with pytest.warns(ConvergenceWarning):
        sx.LinearModel(Logistic(), max_iter=100).fit([[0], [1], [2], [3]], [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("position", "wrong", "message"),
    [
        (1, lambda y, s: y - s, "gradient is not the derivative of its value"),
        (1, lambda y, s: 2 * (s - y), "gradient is not the derivative of its value"),
        (1, lambda y, s: np.clip(s - y, -3, 3), "gradient is not the derivative of its value"),
        (2, lambda y, s: 1.05, "curvature is not the derivative of its gradient"),
        (0, lambda y, s: np.sum((s - y) ** 2) / 2, "value must return one number for each row"),
        (0, lambda y, s: np.log(-y), "value is not finite"),
        (2, None, "loss must be three functions"),
    ],
)
def test_a_wrong_function_is_named(position, wrong, message):
    loss = list(SQUARES)
    loss[position] = wrong
    with pytest.raises(ValueError, match=message):
        sx.LinearModel(loss).fit(*numbers())


@pytest.mark.filterwarnings("ignore::separatrix.GridEdgeWarning")
def test_it_is_searched_saved_and_plotted(tmp_path):
    X, y = dense_data(80, 2)
    search = sx.GridSearchCV(sx.LinearModel(Logistic()), {"alpha": [1e-3, 0.1, 10]}, refit=False)
    theirs = sx.GridSearchCV(sx.LogisticRegression(), {"alpha": [0.064, 6.4, 640]}, refit=False)
    scores = [each.fit(X, y).cv_results_["mean_test_score"] for each in (search, theirs)]
    np.testing.assert_allclose(*scores)
    model = sx.LinearModel(Logistic(), alpha=0.1).fit(X, y)
    sx.save(model, tmp_path / "own.model")
    assert (sx.load(tmp_path / "own.model").predict(X) == model.predict(X)).all()
    assert sx.plot.decision_boundary(model, X, y).collections
