"""Objectives and their minima in 120 digits, where float64's oracles are no judge.

None of separatrix's code is used. Arrays hold `Decimal`s, into which floats convert exactly.
"""

from decimal import Decimal, localcontext
from functools import wraps
from typing import NamedTuple

import numpy as np
from scipy import sparse

ZERO, ONE, INFINITY = Decimal(0), Decimal(1), Decimal("Infinity")


def precisely(function):
    @wraps(function)
    def in_context(*arguments, **options):
        with localcontext(prec=120):
            return function(*arguments, **options)

    return in_context


def exact(values):
    values = values.toarray() if sparse.issparse(values) else values
    return np.frompyfunc(Decimal, 1, 1)(np.asarray(values, np.float64).astype(object))


def _solver(matrix):
    """By L D L', with just enough damping for a singular matrix."""
    work, size = matrix.copy(), len(matrix)
    for k in range(size):
        work[k, k] += matrix[k, k] * Decimal("1e-100") + Decimal("1e-200")
        work[k + 1 :, k] /= work[k, k]
        work[k + 1 :, k + 1 :] -= np.outer(work[k + 1 :, k], work[k, k + 1 :])

    def solve(right):
        x = right.copy()
        for k in range(size):
            x[k + 1 :] -= work[k + 1 :, k] * x[k]
        for k in reversed(range(size)):
            x[k] = (x[k] - work[k, k + 1 :] @ x[k + 1 :]) / work[k, k]
        return x

    return solve


class Program(NamedTuple):
    """t'Pt / 2 + q't + constant, plus a term for each u of `A t - b`.

    A term is the most of `a u - softness a^2 / 2` over `0 <= a <= cap`: a hinge if it has no
    softness, a squared hinge if it has no cap, and with neither the constraint `u <= 0`.
    """

    P: np.ndarray
    q: np.ndarray
    constant: Decimal
    A: np.ndarray
    b: np.ndarray
    softness: np.ndarray
    cap: np.ndarray

    @classmethod
    def quadratic(cls, P, q=None, constant=ZERO):
        q, none = P[0] * 0 if q is None else q, exact([])
        return cls(P, q, constant, P[:0], none, none, none)

    def plus(self, A, b, softness=ZERO, cap=INFINITY):
        b, softness, cap = (np.broadcast_to(each, len(A)) for each in (b, softness, cap))
        return Program(
            *self[:3], *map(np.concatenate, zip(self[3:], (A, b, softness, cap), strict=True))
        )

    def plus_l1(self, strengths):
        rows = np.diag(strengths)[strengths != 0] + ZERO
        return self.plus(np.r_[rows, -rows], ZERO, cap=ONE)

    @precisely
    def value(self, t):
        """Constraints are taken to hold."""
        total = t @ self.P @ t / 2 + self.q @ t + self.constant
        for u, softness, cap in zip(self.A @ t - self.b, self.softness, self.cap, strict=True):
            if u > 0:
                total += u * u / softness / 2 if softness else u * cap if cap < INFINITY else 0
        return total

    @precisely
    def minimiser(self):
        """By Mehrotra's interior-point method. z and v are the slacks of each a's two bounds."""
        (P, q, _, A, b, softness, cap), t = self, self.q * 0
        if not len(b):
            return _solver(P)(-q)
        is_capped, size = cap < INFINITY, max(abs(b).max(), abs(q).max(), Decimal("1e-30"))
        a = np.where(is_capped, cap / 2, size / np.where(softness > 0, softness, ONE))
        z, v, unmet = a * 0 + 2 * size, is_capped * size, ONE
        for _ in range(300):
            room = np.where(is_capped, cap - a, ONE)
            gap = a @ z + room @ v
            if unmet < 1e-60 and gap <= Decimal("1e-20") * self.value(t) + Decimal("1e-80"):
                return t
            gains = 1 / (softness + z / a + v / room)
            solve = _solver(P + (A.T * gains) @ A)
            miss, slope = A @ t - b - softness * a, P @ t + q + A.T @ a
            low = high = a * 0
            for is_prediction in (True, False):
                pull = miss + low / a - high / room
                dt = -solve(slope + A.T @ (gains * pull))
                da = gains * (A @ dt + pull)
                dz, dv = (low - z * da) / a - z, (high + v * da) / room - v
                rates = np.r_[da / a, dz / z, (-da / room)[is_capped], dv[is_capped] / v[is_capped]]
                length = min(ONE, Decimal("0.995") / max(-rates.min(), Decimal("0.5")))
                if is_prediction:
                    left = (a + length * da) @ (z + length * dz)
                    left += (room - length * da) @ (v + length * dv)
                    goal = gap / (len(a) + int(is_capped.sum())) * (left / gap) ** 2
                    low, high = goal - length * da * dz, (goal + length * da * dv) * is_capped
            t, a, z, v = t + length * dt, a + length * da, z + length * dz, v + length * dv
            unmet *= 1 - length
        raise AssertionError("The oracle did not converge.")


class Logistic(NamedTuple):
    """t'Pt / 2 + sum(weights * log(1 + exp(-A t)))."""

    P: np.ndarray
    A: np.ndarray
    weights: np.ndarray

    @precisely
    def value(self, t):
        losses = [max(-u, ZERO) + (1 + (-abs(u)).exp()).ln() for u in self.A @ t]
        return t @ self.P @ t / 2 + self.weights @ losses

    @precisely
    def minimiser(self, t):
        """By Newton's method from t, with steps halved until they help."""
        for _ in range(300):
            wrong = np.array([1 / (1 + min(u, Decimal(10**5)).exp()) for u in self.A @ t])
            slope, value = self.P @ t - self.A.T @ (self.weights * wrong), self.value(t)
            step = _solver(self.P + (self.A.T * self.weights * wrong * (1 - wrong)) @ self.A)(slope)
            if slope @ step <= Decimal("1e-20") * value:
                return t
            while self.value(t - step) >= value:
                step = step / 2
            t = t - step
        raise AssertionError("The oracle did not converge.")


def _with_ones(X, has_intercept):
    return np.c_[exact(X), exact(np.ones((X.shape[0], int(has_intercept))))]


@precisely
def linear_program(model, X, y, weights):
    """The model's objective, and its own point. Classes are 0 and 1."""
    kind, settings = type(model).__name__, model.get_params()
    Z, weights = _with_ones(X, settings.get("fit_intercept", True)), exact(weights)
    (d, width), is_regression = (X.shape[1], Z.shape[1]), not hasattr(model, "classes_")
    y = exact(y if is_regression else 2 * y - 1)
    point = np.r_[exact(model.coef_).ravel(), exact(np.ravel(model.intercept_))][:width]
    factors = np.ones(d) if settings.get("penalty_weights") is None else model.penalty_weights
    penalised = exact(np.r_[factors, 0][:width])
    if "C" not in settings:
        alpha, ratio = Decimal(settings.get("alpha", 0)), Decimal(getattr(model, "l1_ratio", 0))
        weighted = Z.T * (weights / weights.sum() if kind in ("Lasso", "ElasticNet") else weights)
        P = weighted @ Z + np.diag(alpha * (1 - ratio) * penalised)
        constant = (weights @ y**2) / (weights.sum() if hasattr(model, "l1_ratio") else 1) / 2
        program = Program.quadratic(P, -weighted @ y, constant).plus_l1(alpha * ratio * penalised)
        return program.plus(-exact(np.eye(width)[: d * model.positive]), ZERO), point
    costs, is_l1 = Decimal(model.C) * weights, settings.get("penalty") == "l1"
    if kind == "LogisticRegression":
        return Logistic(np.diag(penalised) + ZERO, y[:, None] * Z, costs), point
    program = Program.quadratic(np.diag(penalised * (not is_l1)) + ZERO).plus_l1(penalised * is_l1)
    return _plus_hinges(program, model, Z, y, costs), point


def _plus_hinges(program, model, Z, y, costs):
    if hasattr(model, "epsilon"):
        A, b, costs = np.r_[Z, -Z], np.r_[y, -y] + Decimal(model.epsilon), np.r_[costs, costs]
    else:
        A, b = -y[:, None] * Z, -ONE
    if getattr(model, "loss", "").startswith("squared"):
        return program.plus(A, b, softness=1 / (2 * costs))
    return program.plus(A, b, cap=costs)


@precisely
def kernel_program(model, X, y, weights):
    """The primal objective, of a multiplier for each row and then the intercept."""
    X, gamma = exact(X), Decimal(model.gamma)
    if model.kernel == "rbf":
        distances = gamma * ((X[:, None] - X) ** 2).sum(axis=2)
        K = np.frompyfunc(lambda x: (-x).exp() if x < 1000 else ZERO, 1, 1)(distances)
    else:
        K = (gamma * X @ X.T + Decimal(model.coef0)) ** model.degree
    point, P = exact(np.zeros(len(y) + 1)), exact(np.zeros((len(y) + 1, len(y) + 1)))
    point[model.support_], point[-1] = exact(model.dual_coef_)[0], exact(model.intercept_)[0]
    P[:-1, :-1], y = K, exact(y if hasattr(model, "epsilon") else 2 * y - 1)
    Z, costs = np.c_[K, K[:, :1] * 0 + 1], Decimal(model.C) * exact(weights)
    return _plus_hinges(Program.quadratic(P), model, Z, y, costs), point


@precisely
def true_gap(program, point):
    """How far the point lies above the oracle's, as a fraction of its objective; and that."""
    best = program.minimiser(point) if isinstance(program, Logistic) else program.minimiser()
    value = program.value(point)
    return float(max(ZERO, 1 - program.value(best) / value)) if value > 0 else 0.0, float(value)


@precisely
def left_out_errors(X, y, weights, alpha, has_intercept):
    """Each row's target, less the prediction of a ridge fitted on the others."""
    Z, y, weights = _with_ones(X, has_intercept), exact(y), exact(weights)
    penalty = np.diag(exact(np.r_[np.full(X.shape[1], alpha), 0][: Z.shape[1]]))
    gram, cross, errors = (Z.T * weights) @ Z + penalty, (Z.T * weights) @ y, []
    for row, target, weight in zip(Z, y, weights, strict=True):
        coef = _solver(gram - weight * np.outer(row, row))(cross - weight * target * row)
        errors.append(float(target - row @ coef))
    return np.array(errors)
