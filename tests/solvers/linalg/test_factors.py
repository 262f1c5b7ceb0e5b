import numpy as np
import pytest

from separatrix.solvers.linalg.factors import (
    factorise,
    remove,
    solve,
    solve_in_place,
    step_to_bound,
)


def test_removing_variables_from_a_factor_equals_factorising_without_them():
    A = np.random.default_rng(0).normal(size=(30, 9))
    matrix, kept = A.T @ A, [1, 2, 3, 5, 6, 7]
    factor = factorise(matrix)
    for position in (4, 8, 0):
        remove(factor.T, position)
    expected = np.linalg.solve(matrix[kept][:, kept], A[0, kept])
    np.testing.assert_allclose(solve(factor, A[0])[kept], expected)


@pytest.mark.parametrize("size", [9, 4])
def test_solving_in_place_uses_the_leading_block(size):
    A = np.random.default_rng(0).normal(size=(30, 9))
    matrix, right = A.T @ A, A[0, :size].copy()
    solve_in_place(factorise(matrix).T, right)
    np.testing.assert_allclose(matrix[:size, :size] @ right, A[0, :size])


@pytest.mark.parametrize(
    ("step", "share", "blocker", "reached"),
    [
        ([0.5, 9.0, 0.0], 1.0, -1, [0.5, 10.0, 2.0]),
        ([4.0, -2.0, 0.0], 0.25, 0, [1.0, 0.5, 2.0]),
        ([1.0, -2.0, -1.0], 0.5, 1, [0.5, 0.0, 1.5]),
        ([1.0, 1.0, 1.0], 0.0, 2, [0.0, 1.0, 2.0]),
    ],
)
def test_a_step_ends_at_the_first_bound(step, share, blocker, reached):
    values, low, high = np.array([[0.0, 1.0, 2.0], [-1, 0, -np.inf], [1, np.inf, 2]])
    assert step_to_bound(values, np.array(step), low, high) == (share, blocker)
    assert values.tolist() == reached
