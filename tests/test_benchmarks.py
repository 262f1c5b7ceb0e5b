"""The races' referee, which must count only fits that reach the optimum."""

from itertools import combinations

import numpy as np
import pytest
from oracles import dense_data, objective, scipy_fit
from svm_oracles import dual_objective, kernel_of, linear_objective, multipliers_of, table_of

from benchmarks import kernel_svm, linear_svm, logistic, timing
from separatrix import SVC, LinearSVC


@pytest.mark.parametrize("classes", [2, 3])
def test_the_objective_is_the_written_out_one(classes):
    X, y = dense_data(classes=classes)
    weights = scipy_fit(X, y)
    assert logistic.objective(X, y, weights, 5, 0.3) == pytest.approx(
        5 * objective(X, y, *weights, 5, 0.3)
    )


def test_a_fit_that_stops_short_gets_no_time():
    X, y = dense_data()
    referee = timing.Referee(logistic.objective, 1e-6, logistic.objective(X, y, scipy_fit(X, y)))
    assert "above the optimum" in timing.run(
        logistic.separatrix, X, y, {"max_iter": 1}, [None], referee
    )


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_linear_svm_objective_is_the_written_out_one(loss):
    X, y = dense_data()
    model = LinearSVC(loss=loss, C=3).fit(X, y)
    assert linear_svm.objective(X, y, logistic.weights_of(model), 3, loss) == pytest.approx(
        linear_objective(X, y, table_of(model), model.get_params())
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_the_kernel_objective_sums_the_duals_of_the_pairs(classes):
    X, y = dense_data(classes=classes)
    model, total = SVC(gamma=1 / (5 * X.var()), tol=1e-8), 0
    for pair in combinations(range(classes), 2):
        rows, signs = X[np.isin(y, pair)], np.where(y[np.isin(y, pair)] == pair[1], 1, -1)
        multipliers = multipliers_of(model.fit(rows, signs), len(rows))
        total += dual_objective(kernel_of(model, rows), signs, multipliers)
    assert kernel_svm.objective(X, y, model.fit(X, y)) == pytest.approx(-total)
