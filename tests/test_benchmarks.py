"""The races' referee, which must count only fits that reach the optimum."""

import pytest
from oracles import dense_data, objective, scipy_fit

from benchmarks import contenders, timing


@pytest.mark.parametrize("classes", [2, 3])
def test_the_objective_is_the_written_out_one(classes):
    X, y = dense_data(classes=classes)
    weights = scipy_fit(X, y)
    assert timing.objective(X, y, weights, 5, 0.3) == pytest.approx(
        5 * objective(X, y, *weights, 5, 0.3)
    )


def test_a_fit_that_stops_short_gets_no_time():
    X, y = dense_data()
    best = timing.objective(X, y, scipy_fit(X, y))
    assert "above the optimum" in timing.run(
        contenders.separatrix, X, y, {"max_iter": 1}, [None], best
    )
