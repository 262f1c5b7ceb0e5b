"""A kernel is a sum of terms over two rows' columns, transformed on wide vectors."""

from typing import NamedTuple

from separatrix.objective.metrics import Products, SquaredDifferences, Term
from separatrix.runtime.arrays import Values
from separatrix.runtime.compile import record
from separatrix.runtime.intrinsics import exp_neg_abs
from separatrix.runtime.vectors import filled


@record
class Plain(NamedTuple):
    """The sum is left as it is, for the linear kernel or a distance."""

    term: Term = Products()

    def transform(self, sums: Values) -> Values:
        return sums


@record
class Gaussian(NamedTuple):
    """The kernel is `exp(-gamma |a - b|^2)`. Differences come first, so no offset can cancel."""

    gamma: float
    term: Term = SquaredDifferences()

    def transform(self, sums: Values) -> Values:
        return exp_neg_abs(self.gamma * sums)


@record
class Polynomial(NamedTuple):
    """The kernel is `(gamma a.b + constant)^degree`."""

    gamma: float
    constant: float
    degree: int
    term: Term = Products()

    def transform(self, sums: Values) -> Values:
        base = self.gamma * sums + self.constant
        power, left = filled(sums, 1.0), self.degree
        while left:
            if left & 1:
                power = power * base
            base, left = base * base, left >> 1
        return power


@record
class Sigmoid(NamedTuple):
    """The kernel is `tanh(gamma a.b + constant)`."""

    gamma: float
    constant: float
    term: Term = Products()

    def transform(self, sums: Values) -> Values:
        x = self.gamma * sums + self.constant
        rising, falling = exp_neg_abs(abs(x) - x), exp_neg_abs(abs(x) + x)
        return (rising - falling) / (rising + falling)


KernelFunction = Plain | Gaussian | Polynomial | Sigmoid
