"""Count, robust and quantile regressions, written out for a conic solver.

None of separatrix's code is used. Each oracle returns coefficients with the intercept last.
"""

import clarabel
import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance


def _solve(X, l1, l2, costs, cones_of):
    """Minimise an elastic net plus `costs @ extra`, where each block `A x + b` lies in its cones.

    x is the coefficients of the standardised columns, the intercept, the coefficients' sizes and
    the extra variables. `cones_of(scores, extra)` gets the matrices that pick those out of x.
    """
    centre, spread, width = X.mean(axis=0), X.std(axis=0) + (np.ptp(X, axis=0) == 0), X.shape[1]
    pick = sparse.eye_array(2 * width + 1 + len(costs), format="csr")
    coef, sizes, extra = pick[:width], pick[width + 1 : 2 * width + 1], pick[2 * width + 1 :]
    scores = sparse.csr_array(np.c_[(X - centre) / spread, np.ones(len(X))]) @ pick[: width + 1]
    blocks = cones_of(scores, extra)
    if l1:
        blocks += [nonnegative(sizes - coef, 0), nonnegative(sizes + coef, 0)]
    P = sparse.csc_matrix(coef.T @ sparse.diags_array(l2 / spread**2) @ coef)
    A, b, cones = zip(*blocks, strict=True)
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-11, 1e-11
    q, A = (l1 / spread) @ sizes + costs @ extra, -sparse.csc_matrix(sparse.vstack(A))
    cones = [cone for own in cones for cone in own]
    x = np.array(clarabel.DefaultSolver(P, q, A, np.concatenate(b), cones, settings).solve().x)
    return np.r_[x[:width] / spread, x[width] - x[:width] / spread @ centre]


def nonnegative(A, b):
    return A, b + np.zeros(A.shape[0]), [clarabel.NonnegativeConeT(A.shape[0])]


def _triples(cone, *parts):
    """Put row i of the three (A, b) parts into a cone of its own."""
    count = parts[0][0].shape[0]
    order = np.arange(3 * count).reshape(3, count).T.ravel()
    A = sparse.vstack([A for A, _ in parts], format="csr")[order]
    return A, np.concatenate([b + np.zeros(count) for _, b in parts])[order], [cone] * count


def solution_of(model):
    return np.r_[np.ravel(model.coef_), model.intercept_]


def elastic_net(coef, alpha, l1_ratio):
    return alpha * (l1_ratio * abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2)


def tweedie_objective(X, y, weights, solution, power, alpha, l1_ratio=0.0):
    means = np.exp(X @ solution[:-1] + solution[-1])
    deviance = mean_tweedie_deviance(y, means, sample_weight=weights, power=power)
    return deviance / 2 + elastic_net(solution[:-1], alpha, l1_ratio)


def conic_tweedie(X, y, weights, power, alpha, l1_ratio=0.0):
    """The extra variables bound exp(a score) / a and -exp(b score) / b, and are linear at 0."""
    unit, count = y.mean(), len(y)
    shares, alpha = weights / weights.sum(), alpha / unit ** (2 - power)
    rates = 2 - power, 1 - power

    def cones_of(scores, extra):
        blocks = []
        for rate, own in zip(rates, (extra[:count], extra[count:]), strict=True):
            parts = (rate * scores, 0), (0 * own, 1), (own, 0)
            tied = own - scores, np.zeros(count), [clarabel.ZeroConeT(count)]
            blocks.append(_triples(clarabel.ExponentialConeT(), *parts) if rate else tied)
        return blocks

    costs = np.r_[shares / (rates[0] or 1), -shares * y / unit / (rates[1] or 1)]
    solution = _solve(X, alpha * l1_ratio, alpha * (1 - l1_ratio), costs, cones_of)
    return np.r_[solution[:-1], solution[-1] + np.log(unit)]


def _in_units(y, solve):
    level = np.median(y)
    unit = np.median(abs(y - level)) or abs(y - level).mean() or 1.0
    solution = unit * solve((y - level) / unit, unit)
    return np.r_[solution[:-1], solution[-1] + level]


def quantile_objective(X, y, weights, solution, quantile, alpha):
    predicted = X @ solution[:-1] + solution[-1]
    loss = mean_pinball_loss(y, predicted, sample_weight=weights, alpha=quantile)
    return loss + alpha * abs(solution[:-1]).sum()


def conic_quantile(X, y, weights, quantile, alpha):
    def solve(y, unit):
        def cones_of(scores, losses):
            return [nonnegative(losses + q * scores, -q * y) for q in (quantile, quantile - 1)]

        return _solve(X, alpha, 0.0, weights / weights.sum(), cones_of)

    return _in_units(y, solve)


def huber_objective(X, y, weights, solution, epsilon, alpha, scale=None):
    """With no scale given, take the best."""
    sizes = abs(y - X @ solution[:-1] - solution[-1])

    def at(scale):
        inside = np.minimum(sizes, epsilon * scale)
        return weights @ (scale + inside**2 / (scale or 1) + 2 * epsilon * (sizes - inside))

    if scale is None:
        ends = np.log(sizes.max() + 1e-100) + np.array([-50, 1])
        best = minimize_scalar(lambda t: at(np.exp(t)), bounds=ends, options={"xatol": 1e-9})
        scale = min(0.0, np.exp(best.x), key=at)
    return at(scale) + alpha * solution[:-1] @ solution[:-1]


def conic_huber(X, y, weights, epsilon, alpha):
    """An error is `inside` plus the rest, and costs `inside**2 / scale + 2 epsilon |rest|`."""
    count = len(y)

    def solve(y, unit):
        def cones_of(scores, extra):
            inside, squares, rest = (extra[k * count : (k + 1) * count] for k in range(3))
            scale = extra[[3 * count] * count]
            parts = (squares + scale, 0), (squares - scale, 0), (2 * inside, 0)
            sides = [nonnegative(rest + s * (scores + inside), -s * y) for s in (1, -1)]
            return [_triples(clarabel.SecondOrderConeT(3), *parts), *sides]

        costs = np.r_[0 * weights, weights, 2 * epsilon * weights, weights.sum()]
        return _solve(X, 0.0, 2 * alpha * unit, costs, cones_of)

    return _in_units(y, solve)
