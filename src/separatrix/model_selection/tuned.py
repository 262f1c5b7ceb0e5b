"""What the estimators that tune their own penalty share."""

import inspect
import sys
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from separatrix._compat.sklearn import raise_for_params, routing_enabled
from separatrix.estimators.base.constraints import by_position
from separatrix.model_selection import choice
from separatrix.runtime.arrays import Floats, Indices


class Tuned:
    cv: Any

    def _scorer(self) -> Any:
        return None

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata goes to this estimator, its splitter and any scorer."""
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if getattr(self, "scoring", None) is not None:
            mapping = MethodMapping().add(caller="fit", callee="score")
            router.add(
                scorer=self._scorer(), method_mapping=mapping.add(caller="score", callee="score")
            )
        return router

    def _route(self, weights: Any, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The metadata for the splitter, and for the scorer."""
        raise_for_params(params, self, "fit")
        for_scorer = {} if weights is None else {"sample_weight": weights}
        if not routing_enabled():
            return {}, for_scorer if self._scorer_takes(for_scorer) else {}
        routed = process_routing(self, "fit", **for_scorer, **params)
        has_scorer = getattr(self, "scoring", None) is not None
        return dict(routed.splitter.split), dict(routed.scorer.score) if has_scorer else for_scorer

    def _scorer_takes(self, metadata: dict[str, Any]) -> bool:
        if not metadata or getattr(self, "scoring", None) is None:
            return True
        function = getattr(self._scorer(), "_score_func", self._scorer())
        parameters = inspect.signature(function).parameters.values()
        if any(
            each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in parameters
        ):
            return True
        warnings.warn(
            "The scoring does not support sample_weight, so scores are unweighted.", stacklevel=4
        )
        return False

    def _splits(self, X: Any, y: Any, metadata: dict[str, Any]) -> list[tuple[Indices, Indices]]:
        splitter, rows = check_cv(self.cv, y, classifier=is_classifier(self)), np.arange(len(y))
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, **metadata)]
        if not splits or not all(len(train) and len(test) for train, test in splits):
            raise ValueError("cv must give at least one split, with rows on both sides of each.")
        return splits

    def _plain(self, kind: type, **settings: Any) -> Any:
        """The estimator that this one tunes, with the parameters that they have in common.

        It will see arrays, so columns go by position.
        """
        shared = {name: getattr(self, name) for name in vars(kind()).keys() & vars(self).keys()}
        return kind(**shared | by_position(self) | settings)

    def _adopt(self, model: Any, *names: str) -> None:
        vars(self).update({name: getattr(model, name) for name in names})

    def _note_edges(self, name: str, values: Floats, means: Floats) -> None:
        """The default grids often end where the scores level off, so this is not a warning."""
        grid, best = [{name: value} for value in values.tolist()], best_of(means)
        self.edges_ = choice.edges(grid, means, best)
        if self.edges_ and vars(self).get("verbose"):
            print(choice.describe_edges(grid[best], self.edges_), file=sys.stderr)


def best_of(means: Floats) -> int:
    """The flat position of the first of the highest."""
    return int(np.where(np.isnan(means), -np.inf, means).argmax())


def as_grid(values: Any, name: str, takes_zero: bool, most: float = np.finfo(float).max) -> Floats:
    try:
        grid = np.atleast_1d(np.asarray(values).astype(np.float64, casting="same_kind"))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers; got {values!r}.") from error
    is_allowed = (grid >= 0 if takes_zero else grid > 0) & (grid <= most)
    if grid.ndim != 1 or not len(grid) or not is_allowed.all():
        allowed = "from 0 to 1" if most == 1 else "of zero or more" if takes_zero else "above zero"
        raise ValueError(f"{name} must be a list of numbers {allowed}; got {values!r}.")
    return grid
