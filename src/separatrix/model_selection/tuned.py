"""The splits, metadata and grids of the estimators that tune their own penalty."""

from __future__ import annotations

import inspect
import sys
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from separatrix._compat.sklearn import StrOptions, raise_for_params, routing_enabled
from separatrix._compat.sklearn_search import Scorer, metric_function
from separatrix.estimators.base import param
from separatrix.estimators.base.constraints import by_position
from separatrix.estimators.base.path import Weights
from separatrix.estimators.base.validation import check_features, fit_context
from separatrix.model_selection import choice
from separatrix.model_selection.cross_validation import Metadata, Split, Splitter
from separatrix.runtime.arrays import Array, Floats, Matrix, MatrixLike
from separatrix.runtime.progress import warn

Scoring = Annotated[str | Scorer | None, StrOptions(set(get_scorer_names())), callable, None]


@param.define
class Tuned:
    """A mixin for an estimator that splits its rows, routes metadata, and refits a plain model."""

    cv: Splitter = None
    n_jobs: param.Jobs = None

    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None, **params: Any
    ) -> Self:
        """Choose the penalty by cross-validation, and fit all the rows with it.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            The ridges also take a column for each of several targets or labels.
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 is the row twice; a weight of 0 leaves it out.
        **params
            Metadata for the splitter and the scorer, if scikit-learn's routing is on.
        """
        with fit_context(self):
            self._tune(check_features(self, X, fitting=True), y, sample_weight, params)
        return self

    def _tune(self, X: Matrix, y: ArrayLike, sample_weight: Weights, params: Metadata) -> None:
        raise NotImplementedError

    def _scorer(self) -> Scorer:
        return check_scoring(scoring=getattr(self, "scoring", None))

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that sends metadata to this estimator, its splitter and any scorer."""
        router = MetadataRouter(owner=self).add_self_request(self)
        to_splitter = MethodMapping().add(caller="fit", callee="split")
        router.add(splitter=self.cv, method_mapping=to_splitter)
        if getattr(self, "scoring", None) is not None:
            mapping = MethodMapping().add(caller="fit", callee="score")
            mapping.add(caller="score", callee="score")
            router.add(scorer=self._scorer(), method_mapping=mapping)
        return router

    def _route(self, weights: Weights, params: Metadata) -> tuple[Metadata, Metadata]:
        """Return the metadata for the splitter, and that for the scorer."""
        raise_for_params(params, self, "fit")
        for_scorer = {} if weights is None else {"sample_weight": weights}
        if not routing_enabled():
            return {}, for_scorer if self._scorer_takes(for_scorer) else {}
        routed = process_routing(self, "fit", **for_scorer, **params)
        has_scorer = getattr(self, "scoring", None) is not None
        return dict(routed.splitter.split), dict(routed.scorer.score) if has_scorer else for_scorer

    def _scorer_takes(self, metadata: Metadata) -> bool:
        """Return whether the scorer takes any sample weights given, and warn if it does not."""
        if not metadata or getattr(self, "scoring", None) is None:
            return True
        scorer = self._scorer()
        taken = inspect.signature(metric_function(scorer) or scorer).parameters.values()
        if any(each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in taken):
            return True
        warn(UserWarning("The scoring does not support sample_weight, so scores are unweighted."))
        return False

    def _splits(self, X: Matrix, y: Array, metadata: Metadata) -> list[Split]:
        splitter, rows = check_cv(self.cv, y, classifier=is_classifier(self)), np.arange(len(y))
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, **metadata)]
        if not splits or not all(len(train) and len(test) for train, test in splits):
            raise ValueError("cv must give at least one split, with rows on both sides of each.")
        return splits

    def _plain[Model: BaseEstimator](self, kind: type[Model], **settings: object) -> Model:
        """Return the estimator that this one tunes, with the parameters that they share.

        It will see arrays, so columns go by position.
        """
        shared = {name: getattr(self, name) for name in vars(kind()).keys() & vars(self).keys()}
        return kind(**shared | by_position(self) | settings)

    def _adopt(self, model: BaseEstimator, *others: str) -> None:
        """Copy the refitted model's coefficients, certificate, means and these other attributes."""
        names = "coef_", "intercept_", "certificate_", "feature_means_", *others
        vars(self).update({name: getattr(model, name) for name in names})

    def _note_edges(self, name: str, values: Floats, means: Floats) -> None:
        """Set `edges_`, with no warning: the default grids often end where scores level off."""
        grid, best = [{name: value} for value in values.tolist()], best_of(means)
        self.edges_ = choice.edges(grid, means, best)
        if self.edges_ and vars(self).get("verbose"):
            print(choice.describe_edges(grid[best], self.edges_), file=sys.stderr)


def best_of(means: Floats) -> int:
    """Return the flat position of the first of the highest scores."""
    return int(np.where(np.isnan(means), -np.inf, means).argmax())


def as_grid(
    values: ArrayLike, name: str, takes_zero: bool, most: float = np.finfo(float).max
) -> Floats:
    """Return a parameter's values as a checked vector of floats."""
    try:
        grid = np.atleast_1d(np.asarray(values).astype(np.float64, casting="same_kind"))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers; got {values!r}.") from error
    is_allowed = (grid >= 0 if takes_zero else grid > 0) & (grid <= most)
    if grid.ndim != 1 or not len(grid) or not is_allowed.all():
        allowed = "from 0 to 1" if most == 1 else "of zero or more" if takes_zero else "above zero"
        raise ValueError(f"{name} must be a list of numbers {allowed}; got {values!r}.")
    return grid
