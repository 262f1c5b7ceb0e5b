"""`AdditiveRegressor` is a generalised linear model on curves, levels and pairs."""

from numbers import Real
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from separatrix._compat.sklearn import Interval
from separatrix.design.grid import Rows
from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.additive.final import model_offset
from separatrix.estimators.additive.fitted import BasisRegressor, FamilyName, power_of
from separatrix.estimators.additive.response import Response
from separatrix.estimators.base import param
from separatrix.estimators.base.constraints import Column
from separatrix.estimators.base.labels import check_numbers
from separatrix.objective.tweedie import is_outside
from separatrix.runtime.arrays import Array, Floats, MatrixLike
from separatrix.terms.layout import Layout


@param.define
class AdditiveRegressor(RegressorMixin, AdditiveModel):
    """Predict a number by a sum of a curve for each number, a level for each category, and pairs.

    Each term's smoothness is chosen from the data, so there is nothing to tune. If no target is
    negative, neither is any prediction.

    Parameters
    ----------
    family : str, default="auto"
        With "gaussian" the terms add up to the mean. With "poisson", "gamma" and "tweedie" they
        multiply to it, and "auto" takes "gaussian" or "poisson", whichever predicts better.
        "huber" and "quantile" resist wild targets.
    power : float, default=None
        For "tweedie", which it makes "auto" mean: the variance goes as this power of the mean,
        from 1 to 2. None is 1.5.
    quantile : float, default=None
        For "quantile", which it makes "auto" mean: the one to predict. None is 0.5, the median.
    exposure : column, default=None
        One that the mean is in proportion to. It needs a family that multiplies.
    pairs : "auto", int or list of pairs of columns, default="auto"
        "auto" finds up to 40 pairs whose joint effect the data show, and a number up to so many.
        A list gives the only pairs to have.
    increasing : list of columns, default=()
        Numbers, by name or position, with which the prediction may only rise.
    decreasing : list of columns, default=()
        Those with which it may only fall.
    categorical : list of columns, default=()
        Columns of numbers that are codes. Words and a frame's categories need no listing.
    tol : float, default=1e-07
        The gap to stop at, as a share of the objective for the chosen smoothness.
    max_iter : int, default=200
        The most steps, once the smoothness is chosen.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.

    Attributes
    ----------
    family_ : str
        The family that was fitted.
    terms_ : list
        A curve or a table of levels for each column, and a surface for each pair.
    pairs_ : list of pairs of names
    feature_importances_ : ndarray of shape (n_features,)
        The standard deviation of each column's share of the score. A pair counts half to each.
    estimator_
        The linear model of the terms' features, which `features` gives.
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> import numpy as np
    >>> from separatrix import AdditiveRegressor
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> model = AdditiveRegressor().fit(x, x[:, 0] ** 2 - 3)
    >>> model.predict([[-2], [1], [100]]).round(1).tolist()  # It is flat beyond the last value.
    [1.0, -2.0, 6.0]
    """

    family: FamilyName = "auto"
    power: Annotated[float, Interval(Real, 1, 2, closed="both")] | None = None
    quantile: Annotated[float, Interval(Real, 0, 1, closed="neither")] | None = None
    exposure: Column = None

    def _targets(self, y: ArrayLike, weights: Floats) -> tuple[Array, Floats]:
        return check_numbers(y, len(weights)), weights

    def blank(self, has_exposure: bool) -> BasisRegressor:
        """Return an unfitted estimator of the family that the parameters together ask for."""
        family = self.family
        for name, suited in (("quantile", "quantile"), ("power", "tweedie")):
            if getattr(self, name) is not None:
                if family not in ("auto", suited):
                    raise ValueError(f"Family {family!r} takes no {name}. That is for {suited!r}.")
                family = suited  # type: ignore[assignment]
        family = "poisson" if has_exposure and family == "auto" else family
        if has_exposure and not power_of(family, self.power):
            raise ValueError(
                f"Family {family!r} takes no exposure, since its terms do not multiply."
            )
        quantile = (self.quantile or 0.5) if family == "quantile" else None
        return BasisRegressor(family=family, power=self.power, quantile=quantile)

    def _inner(self, layout: Layout, y: Array) -> tuple[BasisRegressor, Floats]:
        return self.blank(layout.exposure is not None).set_params(offset=model_offset(layout)), y

    def _responses(self, rows: Rows, y: Floats, weights: Floats) -> list[Response]:
        asked = self.blank(rows.offsets is not None)
        families: list[str] = [asked.family]
        if asked.family == "auto":
            families = ["gaussian", "poisson"] if 0 <= y.min() < y.max() else ["gaussian"]
        elif (power := power_of(asked.family, self.power)) and (
            is_outside(power, y).any() or not y.any()
        ):
            needed = "above zero" if power == 2 else "zero or more, and not all zero"
            raise ValueError(f"For family {asked.family!r}, every y must be {needed}.")
        if rows.offsets is not None:
            y, weights = y * np.exp(-rows.offsets), weights * np.exp(rows.offsets)
        return [
            Response.of_numbers(each, power_of(each, self.power), asked.quantile or 0.5, y, weights)
            for each in families
        ]

    @property
    def family_(self) -> str:
        return self.estimator_.family_

    def predict(self, X: MatrixLike) -> Floats:
        """Return the predicted means, or quantiles, in the target's units."""
        scores, inner = self._scores(X)[:, 0], self.estimator_
        return inner._family.link.inverse(scores.clip(*inner.limits_))
