"""What a table needs when no penalty pins its coefficients down."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import linalg, sparse

from separatrix.estimators.base.monitor import SeparationWarning
from separatrix.io.kinds import LEFT_OUT, Kind
from separatrix.io.spelling import listed
from separatrix.tabular.effects import feature_names
from separatrix.terms.base import Term

_MOST_FEATURES = 3000
_NOTHING = 1e-5  # of a unit vector's entries


def without_redundant(kinds: list[Kind], terms: list[Term], features: Any) -> list[Kind]:
    """Leave out each column that others determine exactly, the narrowest and the last first.

    It changes no prediction. Kept, it would share its effect with them in an arbitrary way.
    """
    n_rows, width = features.shape
    if width > min(_MOST_FEATURES, n_rows / 2) or len(terms) < 2:
        return kinds
    gram, means = features.T @ features / n_rows, np.asarray(features.mean(axis=0))
    spread = (gram.toarray() if sparse.issparse(gram) else gram) - np.outer(means, means)
    varies = spread.diagonal() > 1e-12
    owners = np.repeat([term.name for term in terms], [term.width for term in terms])[varies]
    scales = np.sqrt(spread.diagonal()[varies])
    sizes, axes = np.linalg.eigh(spread[np.ix_(varies, varies)] / np.outer(scales, scales))
    ties, reasons = axes[:, sizes < 1e-13 * len(sizes)], {}
    for kind in sorted(kinds, key=lambda kind: -(owners == kind.name).sum())[::-1]:
        own = ties[owners == kind.name]
        if own.size and np.linalg.matrix_rank(own, _NOTHING) == len(own):
            partners = owners[np.abs(ties @ own.T).max(axis=1) > _NOTHING].tolist()
            others = [repr(name) for name in dict.fromkeys(partners) if name != kind.name]
            reasons[kind.name] = f"it follows exactly from {listed(others, 4)}"
            ties = ties @ linalg.null_space(own)
    return [
        Kind(each.name, LEFT_OUT, reasons[each.name]) if each.name in reasons else each
        for each in kinds
    ]


@contextmanager
def naming_terms(terms: list[Term]) -> Iterator[None]:
    """An estimator blames separation on features' numbers, which mean nothing to a table's user."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in (each.message for each in caught):
        if isinstance(warning, SeparationWarning):
            names = feature_names(terms)
            blamed = listed([repr(names[k]) for k in warning.features], 6)
            warning = SeparationWarning(
                f"The class of some rows follows without error from {blamed}, so those "
                "coefficients have no bound. Merge such levels, drop such columns, or use the "
                "model 'logistic'."
            )
        warnings.warn(warning, stacklevel=5)
