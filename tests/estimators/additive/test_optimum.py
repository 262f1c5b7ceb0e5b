"""For the smoothness that was chosen, the fit is the optimum that other solvers find."""

import clarabel
import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import log_softmax, xlogy

from separatrix import AdditiveClassifier, AdditiveRegressor
from separatrix.design.basis import BasisDesign

_ROWS, _VALUES = 300, 6
# With so few values in a column, these are all of the knots, and so every place that matters.
_GRID = np.indices((_VALUES,) * 3).reshape(3, -1).T.astype(float)
LOSSES = {
    "gaussian": lambda y, score: (y - score) ** 2 / 2,
    "logistic": lambda y, score: np.logaddexp(0, -y * score),
    "poisson": lambda y, score: np.exp(score) - y * score,
}


def sample(family):
    random = np.random.default_rng(0)
    X = random.integers(_VALUES, size=(_ROWS, 3)).astype(float)
    a, b, c = (X - 2.5).T
    score = 0.3 * a + np.sin(2 * a) - 0.2 * b + 0.25 * a * b + 0.5 * np.cos(c)
    noisy = score + random.logistic(size=_ROWS)
    targets = {"gaussian": noisy, "logistic": 1 * (noisy > 0), "poisson": random.poisson(2**score)}
    return X, (targets | {"softmax": np.digitize(noisy, [-1, 1])})[family]


def stated(model, X, y, monkeypatch):
    """Fit, and return the plan, its atoms in use, a writer of their columns, and the solution."""
    plans, fit_terms = [], type(model).fit_terms
    monkeypatch.setattr(
        type(model), "fit_terms", lambda *args, **more: plans.append(fit_terms(*args, **more))
    )
    model.fit(X, y)
    assert model.certificate_.converged
    plan, precisions = plans[0], plans[0].precisions[:, 0]
    atoms = np.flatnonzero(precisions < 1e12)

    def written(X):
        rows = plan.prior.layout.read(model._cells(X), np.arange(len(X)))
        design, units = BasisDesign(plan.prior.basis, rows), np.zeros((len(precisions), len(atoms)))
        units[atoms, np.arange(len(atoms))] = 1 / np.sqrt(
            precisions[atoms] + (precisions[atoms] == 0)
        )
        return np.hstack([design.multiply(unit[:, None].copy()) for unit in units.T])

    # The model's own coefficients are the least penalised that give its scores everywhere.
    factor, shift = plan.response.to_scale()
    scores, whole = (model._scores(_GRID) - shift) / factor, written(_GRID)[:, :-1]
    coef = np.linalg.lstsq(whole - whole.mean(axis=0), scores - scores.mean(axis=0), 1e-12)[0]
    return plan, atoms, written, np.vstack([coef, (scores - whole @ coef).mean(axis=0)])


def conic_optimum(family, design, y, rising):
    """Minimise the loss and half the squared coefficients, with `rising @ coef >= 0`."""
    (n, width), eye = design.shape, sparse.eye_array(len(y))
    penalty = np.diag(np.r_[np.ones(width - 1), 0])
    blocks, bounds, cones = [], [], []
    if family == "gaussian":
        penalty, linear = penalty + design.T @ design, -y @ design
    elif family == "poisson":  # Each exp(score) is at most a variable.
        linear, zero = np.r_[-y @ design, np.ones(n)], 0 * eye
        parts = [[[design, zero], [0 * design, zero], [0 * design, eye]]]
    else:  # With t for the loss, exp(-t) and exp(-y score - t) are at most u and 1 - u.
        linear, zero, none = np.r_[np.zeros(width), np.ones(n), np.zeros(n)], 0 * eye, 0 * design
        parts = [
            [[none, -eye, zero], [none, zero, zero], [none, zero, eye]],
            [[-y[:, None] * design, -eye, zero], [none, zero, zero], [none, zero, -eye]],
        ]
    for k, part in enumerate(parts if family != "gaussian" else []):
        blocks.append(
            sparse.block_array(part, format="csr")[np.arange(3 * n).reshape(3, n).T.ravel()]
        )
        bounds.append(np.tile([0.0, 1, k], n))
        cones += [clarabel.ExponentialConeT()] * n
    extra, settings = len(linear) - width, clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix(np.triu(np.pad(penalty, (0, extra)))),
        linear,
        -sparse.csc_matrix(
            sparse.vstack([*blocks, sparse.csr_array(np.pad(rising, ((0, 0), (0, extra))))])
        ),
        np.concatenate([*bounds, np.zeros(len(rising))]),
        [*cones, clarabel.NonnegativeConeT(len(rising))],
        settings,
    ).solve()
    assert str(solution.status).endswith("Solved")
    return np.array(solution.x[:width])


@pytest.mark.parametrize("family", LOSSES)
@pytest.mark.parametrize(
    "asked",
    [
        {"pairs": [(0, 1)]},
        {"pairs": [(1, 2)], "increasing": [0]},
        {"pairs": [(0, 1)], "increasing": [0]},
        {"pairs": [(0, 1), (0, 2)], "increasing": [0], "decreasing": [1]},
    ],
    ids=["free", "beside a pair", "in a pair", "in two pairs"],
)
def test_the_objective_is_a_conic_solvers(family, asked, monkeypatch):
    X, y = sample(family)
    model = AdditiveClassifier() if family == "logistic" else AdditiveRegressor(family=family)
    plan, atoms, written, coef = stated(model.set_params(**asked), X, y, monkeypatch)
    y = 2.0 * y - 1 if family == "logistic" else (y - plan.response.centre) / plan.response.unit
    design, rising = written(X), np.zeros((1, len(atoms)))
    if len(asked["pairs"]) == 2:  # The model says how a curve's steps are shared among its pairs.
        own, matrix, _ = plan.constraints
        rising, is_used = np.zeros((matrix.shape[0], len(atoms))), np.isin(own, atoms)
        columns = matrix.toarray() / np.sqrt(plan.precisions[own, 0])
        rising[:, np.searchsorted(atoms, own[is_used])] = columns[:, is_used]
    elif "increasing" in asked:
        rising = np.diff(written(_GRID).reshape(_VALUES, _VALUES**2, -1)[:, ::_VALUES], axis=0)
        rising = rising.reshape(-1, len(atoms))

    def objective(coef):
        least = y - xlogy(y, y) if family == "poisson" else 0
        return (LOSSES[family](y, design @ coef) - least).sum() + coef[:-1] @ coef[:-1] / 2

    best = objective(conic_optimum(family, design, y, rising))
    assert objective(coef[:, 0]) == pytest.approx(best, rel=2e-6)
    if "increasing" in asked:
        assert best > 1.01 * objective(conic_optimum(family, design, y, 0 * rising[:1]))


def test_three_classes_reach_scipys_optimum(monkeypatch):
    X, y = sample("softmax")
    _, _, written, ours = stated(AdditiveClassifier(pairs=[(0, 1)]), X, y, monkeypatch)
    design, flags = written(X), np.eye(3)[y]

    def objective(flat):
        coef = flat.reshape(-1, 3)
        logs, penalised = log_softmax(design @ coef, axis=1), np.vstack([coef[:-1], np.zeros(3)])
        gradient = design.T @ (np.exp(logs) - flags) + penalised
        return (penalised**2).sum() / 2 - (flags * logs).sum(), gradient.ravel()

    best = optimize.minimize(objective, 0 * ours.ravel(), jac=True, method="L-BFGS-B", tol=1e-13)
    assert objective(ours)[0] == pytest.approx(best.fun, rel=1e-6)
