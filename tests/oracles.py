"""Data, and answers found without any of separatrix's code."""

import clarabel
import numpy as np
from scipy import optimize, sparse
from scipy.special import logsumexp, softmax
from threadpoolctl import threadpool_limits


def dense_data(rows=200, columns=5, classes=2, seed=0, signal=1.5):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    scores = X @ random.normal(0, signal / columns**0.5, (columns, classes))
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = range(classes)
    return X, y


def text_data(rows=1500, columns=6000, classes=2, seed=0):
    """Rows of unit length, with a few frequent columns and many rare ones."""
    random = np.random.default_rng(seed)
    row = np.repeat(np.arange(rows), 30)
    column = (columns ** random.random(len(row))).astype(np.int32) - 1
    X = sparse.csr_array((random.random(len(row)), (row, column)), (rows, columns))
    X = sparse.csr_array(X.multiply(1 / np.sqrt(X.multiply(X).sum(axis=1))[:, None]))
    scores = X @ random.normal(0, 2, (columns, classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def _all_scores(X, coef, intercept):
    scores = X @ coef.T + intercept
    return np.c_[np.zeros(len(scores)), scores] if len(coef) == 1 else scores


def objective(X, y, coef, intercept, C=1.0, l1_ratio=0.0, weights=1.0):
    scores = _all_scores(X, coef, intercept)
    loss = np.sum(weights * (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]))
    return loss + (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * np.sum(coef**2) / 2) / C


def model_objective(model, X, y, weights=1.0):
    return objective(X, y, model.coef_, model.intercept_, model.C, model.l1_ratio, weights)


@threadpool_limits.wrap(1)  # Threads only wait for one another on vectors this short.
def scipy_fit(X, y, C=1.0, l1_ratio=0.0, fit_intercept=True, weights=1.0):
    """L-BFGS-B on the written-out loss, with coef split into its positive and negative parts."""
    classes = y.max() + 1
    shape = (1 if classes == 2 else classes, X.shape[1])
    size, weights = shape[0] * shape[1], np.broadcast_to(weights, len(y))

    def unpack(t):
        return (t[:size] - t[size : 2 * size]).reshape(shape), t[2 * size :] * fit_intercept

    def value_and_gradient(t):
        coef, intercept = unpack(t)
        errors = softmax(_all_scores(X, coef, intercept), axis=1) - np.eye(classes)[y]
        errors = weights[:, None] * errors[:, -shape[0] :]
        pull = ((X.T @ errors).T + (1 - l1_ratio) / C * coef).ravel()
        value = objective(X, y, coef, intercept, C, l1_ratio, weights)
        value += l1_ratio / C * (t[: 2 * size].sum() - np.abs(coef).sum())
        return value, np.r_[l1_ratio / C + pull, l1_ratio / C - pull, errors.sum(0) * fit_intercept]

    bounds = [(0 if l1_ratio else None, None)] * 2 * size + [(None, None)] * shape[0]
    options = {"ftol": 1e-16, "gtol": 1e-10, "maxiter": 20_000, "maxfun": 40_000}
    start = np.zeros(len(bounds))
    return unpack(
        optimize.minimize(value_and_gradient, start, jac=True, bounds=bounds, options=options).x
    )


def conic_fit(X, y, C=1.0, l1_ratio=0.0, factors=1.0, low=-np.inf, high=np.inf):
    """Two classes by an interior-point method, on standardised columns with the penalty undone.

    The variables are w, b, bounds on |w|, each row's loss t, and u and v with
    exp(-t) <= u, exp(-margin - t) <= v and u + v <= 1.
    """
    (n, d), mean, scale = X.shape, X.mean(axis=0), X.std(axis=0)
    signed = (2 * y - 1)[:, None] * np.c_[(X - mean) / scale, np.ones(n)]
    w, size, t, u, v = np.split(np.eye(2 * d + 1 + 3 * n), np.cumsum([d + 1, d, n, n]))
    limits = np.r_[high * scale, -low * scale]
    box, limits = np.r_[w[:d], -w[:d]][np.isfinite(limits)], limits[np.isfinite(limits)]
    linear = np.r_[box, w[:d] - size, -w[:d] - size, u + v]
    cones = np.stack(
        [np.r_[t, signed @ w + t], np.zeros((2 * n, w.shape[1])), -np.r_[u, v]], axis=1
    )
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        sparse.diags((1 - l1_ratio) * factors / C / scale**2 @ w[:d], format="csc"),
        t.sum(axis=0) + l1_ratio * factors / C / scale @ size,
        sparse.csc_matrix(np.r_[linear, cones.reshape(6 * n, -1)]),
        np.r_[limits, np.zeros(2 * d), np.ones(n), np.tile([0, 1, 0], 2 * n)],
        [clarabel.NonnegativeConeT(len(linear)), *[clarabel.ExponentialConeT()] * 2 * n],
        settings,
    ).solve()
    assert "Solved" in str(solution.status)
    coef = np.array(solution.x[:d]) / scale
    return coef[None], np.array([solution.x[d] - mean @ coef])
