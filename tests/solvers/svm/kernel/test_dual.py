"""Each solver of a kernel machine's dual reaches a conic solver's optimum."""

import numpy as np
import pytest
from oracles import dense_data
from sklearn.metrics.pairwise import rbf_kernel
from svm_oracles import conic_dual, dual_objective

from separatrix.design.kernel_matrix import GivenKernel
from separatrix.solvers.problem import Stopping
from separatrix.solvers.svm.kernel.decomposition import Decomposition
from separatrix.solvers.svm.kernel.dual import Dual, Iterate
from separatrix.solvers.svm.kernel.free_set import step_on_free_set
from separatrix.solvers.svm.kernel.smo import smo

ROWS = np.arange(90)


@pytest.fixture(scope="module", params=["classes", "numbers"])
def case(request):
    X, y = dense_data(len(ROWS), 4)
    K, C = rbf_kernel(X, gamma=0.3), np.full(len(y), 3.0)
    dual = Dual(2.0 * y - 1, C * (y - 1), C * y, 0.0)
    if request.param == "numbers":
        dual = Dual(np.sin(X[:, 0]) + y, -C, C, 0.1)
    return K, dual, dual_objective(K, dual.targets, conic_dual(K, *dual[:4]), dual.epsilon)


def assert_optimal(multipliers, K, dual, best):
    assert ((dual.low <= multipliers) & (multipliers <= dual.high)).all()
    assert multipliers.sum() == pytest.approx(0, abs=1e-10)
    assert dual_objective(K, dual.targets, multipliers, dual.epsilon) == pytest.approx(best, 1e-8)


def after_smo(K, dual, tolerance):
    tile = GivenKernel.stored(K).block(ROWS, ROWS)
    iterate = Iterate(ROWS, dual, np.zeros(len(ROWS)), dual.targets.copy())
    smo(dual, tile, iterate.multipliers, iterate.residuals, tolerance, 10**6)
    return iterate, tile


def test_smo(case):
    assert_optimal(after_smo(*case[:2], 1e-8)[0].multipliers, *case)


@pytest.mark.parametrize("side", [32, 256])
def test_decomposition(case, side):
    K, dual, _ = case
    machine = Decomposition(GivenKernel.stored(K), ROWS, dual, Stopping(1e-7, 10**6), side).solve()
    assert machine.certificate.converged
    assert_optimal(machine.multipliers, *case)


def test_a_newton_step_levels_the_gradient_on_the_free_set(case):
    K, dual, _ = case
    iterate, tile = after_smo(K, dual, 0.5)
    before = iterate.free_set()
    step_on_free_set(iterate, tile, before, seconds=1.0)
    np.testing.assert_allclose(iterate.residuals, dual.targets - K @ iterate.multipliers, atol=1e-9)
    gradient = iterate.residuals - dual.epsilon * np.sign(iterate.multipliers)
    assert len(iterate.free_set()) < len(before)
    assert np.ptp(gradient[iterate.free_set()]) < 1e-8
