"""A penalty is a quadratic form of the coefficients, plus a convex part that may have kinks.

A new penalty subclasses `Penalty`. A smoothing penalty needs only `penalised` and
`hessian_product`. One with kinks, such as the group lasso, also clears `is_smooth` and gives
`nonsmooth_value` and `prox`. Coefficients have a row for each column of the design, with any
intercept last, and a column for each output.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separatrix.runtime.arrays import Floats, Mask


class Penalty(ABC):
    is_separable = False  # If true, it is an `ElasticNetPenalty`, which coordinate methods need.

    @property
    def is_smooth(self) -> bool:
        """Whether the quadratic form is all that there is."""
        return True

    @property
    def is_costless(self) -> bool:
        """Whether its value is always zero, though it may have bounds."""
        return False

    @property
    @abstractmethod
    def penalised(self) -> Mask:
        """This marks the rows of coefficients that appear in the penalty."""

    @abstractmethod
    def hessian_product(self, coef: Floats) -> Floats:
        """Return the quadratic form's matrix times the coefficients, which is also its gradient."""

    def nonsmooth_value(self, coef: Floats) -> float:
        return 0.0

    def prox(self, coef: Floats, step: float) -> Floats:
        """Return the x that minimises `step * nonsmooth_value(x) + |x - coef|^2 / 2`."""
        return coef

    def conjugate(self, gradient: Floats) -> tuple[float, float]:
        """Return the largest share of a loss's gradient that it can balance, and its conjugate.

        Unpenalised coefficients count as balanced. An infinite conjugate proves no duality gap.
        """
        return 1.0, math.inf

    def scaled(self, factor: float, unit: float = 1.0) -> Penalty:
        """Return the penalty whose value is `factor * value(unit * coef) / unit**2`."""
        return _Scaled(self, factor, unit)

    def isotropic_strength(self, n_features: int) -> float | None:
        """Return the strength of a plain L2 penalty on the features, or None for any other."""
        return None

    def clip(self, coef: Floats) -> Floats:
        """Return the nearest coefficients that the penalty allows."""
        return self.prox(coef, 0.0)

    def value(self, coef: Floats) -> float:
        return float(np.vdot(coef, self.hessian_product(coef))) / 2 + self.nonsmooth_value(coef)

    def nonsmooth_change(self, before: Floats, after: Floats) -> float:
        return self.nonsmooth_value(after) - self.nonsmooth_value(before)

    def hessian(self, basis: Floats | None = None) -> Floats:
        """Return the quadratic form's matrix, for coefficients written as `basis @ t`."""
        if basis is None:
            return self.hessian_product(np.eye(len(self.penalised)))
        return basis.T @ self.hessian_product(basis)

    def add_hessian(self, block: Floats) -> None:
        block += self.hessian()

    @cached_property
    def hessian_diagonal(self) -> Floats:
        """This is the diagonal of `hessian`, as a column."""
        return self.hessian().diagonal()[:, None]

    @cached_property
    def is_absent(self) -> bool:
        return self.is_smooth and self.is_costless

    @cached_property
    def is_free(self) -> Mask:
        """This marks the coefficients that can grow for ever at no cost, which no dual allows."""
        return ~self.penalised


@dataclass(frozen=True)
class _Scaled(Penalty):
    original: Penalty
    factor: float
    unit: float

    @cached_property
    def is_smooth(self) -> bool:
        return self.original.is_smooth

    @property
    def penalised(self) -> Mask:
        return self.original.penalised

    def hessian_product(self, coef: Floats) -> Floats:
        return self.factor * self.original.hessian_product(coef)

    def nonsmooth_value(self, coef: Floats) -> float:
        return self.factor * self.original.nonsmooth_value(self.unit * coef) / self.unit**2

    def prox(self, coef: Floats, step: float) -> Floats:
        return self.original.prox(self.unit * coef, self.factor * step) / self.unit
