"""`AdditiveClassifier` is logistic regression on curves, levels and pairs."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from separatrix.design.grid import Rows
from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.additive.fitted import BasisClassifier
from separatrix.estimators.additive.response import Response
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import check_labels
from separatrix.estimators.base.weightless import ABSENT, widened
from separatrix.objective.probabilities import log_probabilities, probabilities
from separatrix.runtime.arrays import Array, Floats, MatrixLike
from separatrix.terms.layout import Layout


@param.define
class AdditiveClassifier(ClassifierMixin, AdditiveModel):
    """Classify by a sum of a curve for each number, a level for each category, and a few pairs.

    The sum is the log-odds, or with several classes, each one's score in a softmax. Each term's
    smoothness is chosen from the data, so there is nothing to tune.

    Parameters
    ----------
    class_weight : dict or "balanced", default=None
        How much each class's rows count. "balanced" gives the classes equal totals.
    pairs : "auto", int or list of pairs of columns, default="auto"
        "auto" finds up to 40 pairs whose joint effect the data show, and a number up to so many.
        A list gives the only pairs to have.
    increasing : list of columns, default=()
        Numbers, by name or position, with which the second class's odds may only rise.
    decreasing : list of columns, default=()
        Those with which they may only fall.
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
    classes_ : ndarray of shape (n_classes,)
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
    >>> from separatrix import AdditiveClassifier
    >>> age = np.linspace(0, 90, 200)[:, None]
    >>> model = AdditiveClassifier().fit(age, (age[:, 0] > 20) & (age[:, 0] < 65))
    >>> model.predict([[10], [40], [80]]).tolist()
    [False, True, False]
    """

    class_weight: param.ClassWeight = None

    def _targets(self, y: ArrayLike, weights: Floats) -> tuple[Array, Floats]:
        labels = check_labels(y, len(weights), weights, self.class_weight)
        if labels.has_weight.sum() < 2:
            raise ValueError("Only one class has any weight; a classifier needs two.")
        self.classes_ = labels.classes
        return labels.codes, labels.weights

    def _inner(self, layout: Layout, y: Array) -> tuple[BasisClassifier, Floats]:
        inner = BasisClassifier()
        inner.classes_, codes = np.unique(y, return_inverse=True)
        return inner, codes.astype(np.float64)

    def _responses(self, rows: Rows, y: Floats, weights: Floats) -> list[Response]:
        return [Response.of_classes(int(y.max()) + 1)]

    def _scores(self, X: MatrixLike) -> Floats:
        return widened(super()._scores(X), self.estimator_.classes_, len(self.classes_), ABSENT)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the second class's log-odds, or for several classes, a score for each."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: MatrixLike) -> Array:
        """Return each row's likeliest class."""
        scores = self._scores(X)
        return self.classes_[
            scores.argmax(axis=1) if scores.shape[1] > 1 else 1 * (scores[:, 0] > 0)
        ]

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the probability of each class, in the order of ``classes_``."""
        return probabilities(self._scores(X), one_vs_rest=False)

    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithms of ``predict_proba``, which are finite however small that is."""
        return log_probabilities(self._scores(X), one_vs_rest=False)
