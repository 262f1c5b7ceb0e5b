"""Prediction, shared by every classifier that has `coef_`, `intercept_` and `classes_`."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from separatrix.design import Design
from separatrix.estimators.base.labels import Labels, check_labels
from separatrix.estimators.base.linear_model import LinearModel
from separatrix.estimators.base.partitioned import partitioned_classes
from separatrix.estimators.base.placement import on_backend, score_on_backend
from separatrix.estimators.base.validation import check_features, checked_design
from separatrix.estimators.base.weightless import CONSTANT, for_every_class
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.backends import has_backend, is_partitioned_input
from separatrix.runtime.deferred import look_up
from separatrix.runtime.device import to_host
from separatrix.runtime.memory import recall


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Any
    _tie_is_second = False  # which of two classes a score of zero gives

    @on_backend
    def decision_function(self, X: Any) -> Floats:
        """The raw scores, ``X @ coef_.T + intercept_``.

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @on_backend
    def predict(self, X: Any) -> Array:
        """The class with the best score. Of two classes, a score of zero gives the first."""
        scores = self._scores(X)
        if scores.shape[1] > 1:
            best = scores.argmax(axis=1)
        else:
            best = scores[:, 0] >= 0 if self._tie_is_second else scores[:, 0] > 0
        if type(best) is np.ndarray or self.classes_.dtype.kind not in "biuf":
            return self.classes_.take(to_host(best))  # a device holds no text
        return look_up(self.classes_, best)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        if has_backend(X):
            return score_on_backend(self, X, y, sample_weight)
        return super().score(X, to_host(y), to_host(sample_weight))


def classified_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, centred: bool
) -> tuple[Design, Labels, Indices | None]:
    """The design and labels of the rows that have weight; and, if they are at hand, those rows."""
    if is_partitioned_input(X):
        return *partitioned_classes(estimator, X, y, sample_weight, centred), None
    X = check_features(estimator, X, fitting=True)
    labels = recall(check_labels, y, X.shape[0], sample_weight, estimator.class_weight)
    intercept = bool(estimator.fit_intercept)
    design, rows = checked_design(estimator, X, labels.weights, intercept, centred)
    return design, labels.subset(rows), rows


def class_attributes(found: dict[str, Any], labels: Labels, is_joint: bool) -> dict[str, Any]:
    """Return `classes_`, and planes for them all from those `found` for the ones with weight."""
    coef, intercept = for_every_class(
        found["coef_"], found["intercept_"], labels.has_weight, is_joint
    )
    return {"coef_": coef, "intercept_": intercept, "classes_": labels.classes}


def fit_constant(estimator: Any, design: Design, labels: Labels) -> None:
    """Set the attributes of a model that always predicts the one class that has weight."""
    nothing = {"coef_": np.zeros((1, design.n_features)), "intercept_": np.zeros(1)}
    vars(estimator).update(class_attributes(nothing, labels, is_joint=False))
    estimator.certificate_, estimator.feature_means_ = CONSTANT, design.means(labels.weights)()
