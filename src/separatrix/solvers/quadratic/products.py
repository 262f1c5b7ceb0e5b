"""The Gram matrices of a least-squares problem, which serve it under every penalty."""

from separatrix.design.moments import Moments, check_in_range, moments, row_products
from separatrix.runtime.arrays import Floats
from separatrix.runtime.lazy import lazy
from separatrix.solvers.problem import Problem


class Products:
    """Each is computed on first use, and raises FloatingPointError if X is out of range."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @lazy
    def of_columns(self) -> Moments:
        found = moments(self._problem.design, self._problem.y, self._problem.weights)
        check_in_range(self._problem.design, found.gram)
        return found

    @lazy
    def of_rows(self) -> Floats:
        found = row_products(self._problem.design, self._problem.weights)
        check_in_range(self._problem.design, found)
        return found
