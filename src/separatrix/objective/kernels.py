"""Kernels: a sum of terms over two rows' columns, and a function of it on wide vectors."""

from typing import Any, NamedTuple

from separatrix.objective.pairwise import Products, SquaredDifferences
from separatrix.runtime.compile import record
from separatrix.runtime.intrinsics import decay
from separatrix.runtime.wide import filled


@record
class Plain(NamedTuple):
    """The sum itself: the linear kernel, or a distance."""

    term: Any = Products()

    def transform(self, sums: Any) -> Any:
        return sums


@record
class Gaussian(NamedTuple):
    """exp(-gamma |a - b|^2). Differences come first, so no offset can cancel."""

    gamma: float
    term: Any = SquaredDifferences()

    def transform(self, sums: Any) -> Any:
        return decay(self.gamma * sums)


@record
class Polynomial(NamedTuple):
    """(gamma a.b + constant)^degree."""

    gamma: float
    constant: float
    degree: int
    term: Any = Products()

    def transform(self, sums: Any) -> Any:
        base, power, left = self.gamma * sums + self.constant, filled(sums, 1.0), self.degree
        while left:
            if left & 1:
                power = power * base
            base, left = base * base, left >> 1
        return power


@record
class Sigmoid(NamedTuple):
    """tanh(gamma a.b + constant)."""

    gamma: float
    constant: float
    term: Any = Products()

    def transform(self, sums: Any) -> Any:
        x = self.gamma * sums + self.constant
        rising, falling = decay(abs(x) - x), decay(abs(x) + x)
        return (rising - falling) / (rising + falling)


KernelFunction = Plain | Gaussian | Polynomial | Sigmoid
