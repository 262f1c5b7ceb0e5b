import numpy as np
import pytest
from scipy import sparse

from separatrix.design import make_design
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.objective.losses import Logistic
from separatrix.objective.softmax import Softmax
from separatrix.solvers.linalg.hessian import hessian, hessian_among
from separatrix.solvers.problem import Problem


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("share", [0.1, 0.9])
def test_the_hessian_is_the_gradients_derivative(share, outputs, store):
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 80)) * (random.random((90, 80)) < 0.05)
    labels = random.integers(max(2, outputs), size=90) * 1.0
    loss, y = (Logistic(), 2 * labels - 1) if outputs == 1 else (Softmax(outputs), labels)
    design = make_design(store(X), intercept=True)
    problem = Problem(
        design, loss, y, random.random(90), ElasticNetPenalty.uniform(0, 2, 81, last=0)
    )
    coef = random.normal(size=(81, outputs))

    def change(unit):
        step = 1e-5 * unit.reshape(coef.shape, order="F")
        ahead, behind = (problem.evaluate(coef + each).gradient for each in (step, -step))
        return (ahead - behind).ravel("F") / 2e-5

    expected = np.array([change(unit) for unit in np.eye(problem.size)])
    arguments = problem, design.all_rows, problem.evaluate(coef).curvature
    np.testing.assert_allclose(hessian(*arguments), expected, atol=1e-7)
    among = np.r_[np.flatnonzero(random.random(problem.size - 1) < share), problem.size - 1]
    np.testing.assert_allclose(
        hessian_among(*arguments, among), expected[among][:, among], atol=1e-7
    )
