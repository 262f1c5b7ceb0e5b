"""Each rule of dispatch picks the solver that it should, on both of its sides.

A solver is named by its certificate, or else by whether dispatch called it.
"""

import dask.array as da
import numpy as np
import pytest
from oracles import dense_data, text_data
from scipy import sparse
from stated_problems import problem_of

import separatrix as sx
from separatrix.objective.losses import Logistic, Squared
from separatrix.objective.slack import Slack
from separatrix.solvers.dispatch import costs, piecewise, rules, smooth, solve, squares
from separatrix.solvers.neighbors import search
from separatrix.solvers.problem import Stopping

HINGE, SQUARED_HINGE = Slack.hinge(), Slack.hinge(squared=True)


def dense(n_rows, n_features, loss=None, scale=1.0, **penalty):
    X, y = dense_data(n_rows, n_features)
    return problem_of(scale * X, loss or Logistic(), 2.0 * y - 1, **penalty)


def text(n_rows, n_features, loss=None, **penalty):
    X, y = text_data(n_rows, n_features)
    return problem_of(X, loss or Logistic(), 2.0 * y - 1, **penalty)


def solver_of(problem, iterations=200):
    return solve(problem, Stopping(1e-4, iterations)).certificate.solver


@pytest.fixture
def calls(monkeypatch):
    """Watch a function, and give the list that gathers the arguments of its calls."""

    def watch(owner, name):
        original, found = getattr(owner, name), []

        def watched(*arguments, **options):
            found.append(arguments)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)
        return found

    return watch


LASSO = {"l1": 3.0, "l2": 0.0}
NAMED = {
    "a cheap factor": (lambda: dense(500, 10), "newton-cholesky"),
    "a costly factor": (lambda: dense(900, 700), "newton-cg"),
    "an L1 part": (lambda: dense(500, 10, **LASSO), "proximal-newton"),
    "text": (lambda: text(1200, 4000), "dual-ascent"),
    "stiff text": (lambda: text(1200, 4000, l2=5e-4), "newton-cg"),
    "tall text": (lambda: text(3100, 1000), "newton-cg"),
    "little text": (lambda: text(700, 900), "newton-cg"),
    "a hinge on few rows": (lambda: dense(1000, 5, HINGE), "smo"),
    "a hinge on more rows": (lambda: dense(1001, 5, HINGE), "interior-point"),
    "a hinge in raw units": (lambda: dense(200, 5, HINGE, scale=100), "interior-point"),
    "no free intercept, few rows": (lambda: dense(300, 5, HINGE, last=1), "smo"),
    "no free intercept, more rows": (lambda: dense(301, 5, HINGE, last=1), "interior-point"),
    "a hinge with an L1 part": (lambda: dense(200, 5, HINGE, **LASSO), "interior-point"),
    "a hinge on text": (lambda: text(1200, 4000, HINGE), "dual-ascent"),
    "a squared hinge on few rows": (lambda: dense(250, 5, SQUARED_HINGE), "smo"),
    "a squared hinge on more rows": (lambda: dense(251, 5, SQUARED_HINGE), "newton-cholesky"),
    "a squared hinge on text": (lambda: text(1200, 4000, SQUARED_HINGE), "dual-ascent"),
    "a ridge": (lambda: dense(100, 5, Squared()), "cholesky"),
    "a ridge on much text": (lambda: text(3001, 4000, Squared()), "dual-ascent"),
    "a lasso": (lambda: dense(100, 5, Squared(), **LASSO), "active-set"),
}


@pytest.mark.parametrize("case", NAMED)
def test_the_certificate_names_the_solver(case):
    make, solver = NAMED[case]
    assert solver_of(make()) == solver


def test_a_low_iteration_limit_rules_out_the_kernel_solver():
    problem = dense(100, 5, HINGE)
    assert [solver_of(problem, limit) for limit in (29, 30)] == ["interior-point", "smo"]


@pytest.mark.parametrize(("largest", "solver"), [(4, "interior-point"), (3, "multipliers")])
def test_a_hinge_too_large_to_factorise_takes_multipliers(largest, solver, monkeypatch):
    monkeypatch.setattr(costs, "LARGEST_FACTOR", largest)
    assert solver_of(dense(100, 5, HINGE, **LASSO)) == solver


@pytest.mark.parametrize(("most", "solver"), [(60, "active-set"), (5, "proximal-newton")])
def test_a_lasso_hands_over_once_its_working_set_is_full(most, solver, monkeypatch):
    monkeypatch.setattr(rules, "MOST_GRAM_COLUMNS", most)
    assert solver_of(dense(40, 60, Squared(), **LASSO)) == solver


def one_hot(density):
    X = sparse.random_array((800, 700), density=density, rng=0).toarray()
    return problem_of(X, Logistic(), 2.0 * (np.arange(800) % 2) - 1)


CALLED = {
    "row space": (smooth, "in_row_space", lambda n: dense(40, n), 60, 59),
    "hinge's row space": (
        piecewise,
        "in_row_space",
        lambda n: dense(40, n, SQUARED_HINGE, last=1),
        60,
        59,
    ),
    "sampled start": (smooth, "sampled_start", lambda n: dense(n, 3), 24_000, 23_999),
    "working sets": (smooth, "FeatureSet", lambda n: dense(50, n, **LASSO), 401, 400),
    "sparse copy": (smooth, "compress", one_hot, 0.02, 0.3),
    "screening": (piecewise, "near_kinks", lambda n: dense(n, 3, HINGE), 1500, 1499),
    "rows' products": (squares, "by_rows", lambda n: dense(20, n, Squared()), 21, 20),
    "columns' products": (squares, "by_columns", lambda n: dense(20, n, Squared()), 20, 21),
}


@pytest.mark.parametrize("case", CALLED)
def test_a_method_is_called_on_one_side_of_its_rule(case, calls):
    owner, name, make, inside, outside = CALLED[case]
    found = calls(owner, name)
    solver_of(make(outside))
    assert not found
    solver_of(make(inside))
    assert found


@pytest.mark.parametrize(
    ("shape", "takes_all"),
    [((10, 49), True), ((10, 50), False), ((80, 79), True), ((80, 80), False)],
)
def test_a_narrow_lasso_takes_the_whole_gram_matrix(shape, takes_all):
    solution = solve(dense(*shape, Squared(), **LASSO), Stopping(1e-4, 100))
    assert solution.state.gram.takes_all == takes_all


def test_a_working_set_of_most_features_is_not_worth_it():
    whole = dense(200, 500, **LASSO)
    assert rules.is_much_cheaper(whole.on_features(np.arange(200))[0], whole)
    assert not rules.is_much_cheaper(whole.on_features(np.arange(450))[0], whole)


@pytest.mark.parametrize(("n_classes", "expected"), [(2, "diagonal"), (10, "class_blocks")])
def test_many_classes_are_preconditioned_by_their_own_blocks(n_classes, expected, calls):
    found = calls(smooth.cg, "ConjugateGradientStep")
    sx.LogisticRegression().fit(*dense_data(600, 1000 // n_classes, n_classes))
    # The last preconditioner is the whole Hessian's factor.
    assert found[0][1][-2].build.func.__name__ == expected


def test_a_proximal_step_writes_out_only_a_small_hessian():
    problem = text(1200, 4000, **LASSO)
    small, large, huge = (costs.lasso_matrix_price(problem, 1200, n) for n in (50, 2000, 3001))
    assert small == 0 < large < huge == np.inf


def test_only_partitioned_rows_sum_the_hessian_with_the_gradient(calls):
    found, (X, y) = calls(smooth, "FusedProblem"), dense_data()
    sx.LogisticRegression().fit(X, y)
    assert not found
    sx.LogisticRegression().fit(da.from_array(X, (100, 5)), da.from_array(y, 100))
    assert found


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([320, 320, 9], True), ([321, 320, 9], False), ([9, 9], False), ([9, 9, 0], False)],
)
def test_small_pairs_of_classes_are_solved_in_one_call(sizes, expected):
    assert rules.has_small_pairs(np.array(sizes)) == expected


@pytest.mark.parametrize(
    ("n_features", "metric", "expected"),
    [(2, "euclidean", True), (21, "euclidean", False), (2, "cosine", False)],
)
def test_neighbours_in_few_dimensions_come_from_a_tree(n_features, metric, expected, calls):
    found, (X, y) = calls(search.Tree, "search"), dense_data(20_000, n_features)
    sx.KNeighborsClassifier(metric=metric).fit(X, y).predict(X[:50])
    assert bool(found) == expected


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((6000, 64, 1000), True),
        ((6000, 63, 1000), False),
        ((6000, 64, 999), False),
        ((1023, 64, 10**6), False),
    ],
)
def test_many_queries_of_wide_rows_are_projected(shape, expected):
    assert rules.suits_projection(*shape) == expected
