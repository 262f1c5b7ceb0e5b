"""What every estimator with `coef_` and `intercept_` shares: its scores, and stating its fit."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from separatrix.design import Design
from separatrix.design.scores import raw_scores
from separatrix.estimators.base.placement import device_scores
from separatrix.estimators.base.validation import check_features, refuse_values
from separatrix.objective.elastic_net import ElasticNetPenalty
from separatrix.runtime.arrays import Floats
from separatrix.runtime.device import DeviceArray


class LinearModel(BaseEstimator):
    coef_: Any
    intercept_: Any
    n_jobs: int | None = None

    def _dense_coef(self) -> Floats:
        return self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)

    def _last_coef(self, design: Design, outputs: int) -> Floats | None:
        """For a warm start."""
        if not hasattr(self, "coef_"):
            return None
        coef = np.atleast_2d(self._dense_coef()).T.astype(np.float64)
        if coef.shape != (design.n_features, outputs):
            raise ValueError(
                f"warm_start needs the last fit's columns and classes or targets: coef_ has shape "
                f"{coef.T.shape}, and this fit needs {(outputs, design.n_features)}."
            )
        intercept = np.broadcast_to(self.intercept_, outputs)
        return design.from_raw(np.vstack([coef, intercept]) if design.intercept else coef)

    def _by_position(self, X: Any) -> Any:
        """Return X with its columns in the order of `coef_`. A fitted model only checks it."""
        return X

    def _check_features(self, X: Any) -> Any:
        return check_features(self, X, fitting=False)

    def _scores(self, X: Any) -> Floats:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        coef = self.coef_ if type(self.coef_) is np.ndarray else self._dense_coef()
        coef = coef[None] if coef.ndim == 1 else coef
        if type(X) is DeviceArray:
            return device_scores(self, X, coef)
        X = self._check_features(X)
        if coef.shape[1:] != X.shape[1:]:
            raise ValueError(f"X has {X.shape[1]} features, but coef_ has shape {coef.shape}.")
        scores = raw_scores(X, coef, self.intercept_, self.n_jobs)
        if scores is None:
            refuse_values(self, X)
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Sparsifiable(LinearModel):
    """One whose coefficients are learned, and so may be stored in another form."""

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse array, which is smaller if most of it is zero."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo ``sparsify``."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._dense_coef()
        return self


def penalty_for(
    design: Design, l1: float, l2: float, intercept_scaling: float | None
) -> ElasticNetPenalty:
    """The intercept is free, unless a scaling asks for LIBLINEAR's objective."""
    last = 1.0
    if design.intercept:
        last = 0.0 if intercept_scaling is None else 1 / intercept_scaling
    return ElasticNetPenalty.uniform(l1, l2, design.width, last)


def one_vs_rest(codes: Any, n_classes: int) -> list[Floats]:
    """Labels of -1 and +1 for each class, or for the second of two."""
    return [2.0 * (codes == k) - 1 for k in (range(n_classes) if n_classes > 2 else [1])]
