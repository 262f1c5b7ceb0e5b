"""A model with no penalty needs its redundant columns dropped, and any separation explained."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import linalg, sparse

from separatrix.estimators.base.monitor import SeparationWarning
from separatrix.io.kinds import LEFT_OUT, Kind
from separatrix.io.spelling import listed
from separatrix.runtime.arrays import Matrix
from separatrix.tabular.effects import feature_names, offsets
from separatrix.terms.base import Term

_MOST_FEATURES = 3000
_TOLERANCE = 1e-5  # A unit vector's entries below this count as zero.


def without_redundant(kinds: list[Kind], terms: list[Term], features: Matrix) -> list[Kind]:
    """Leave out each column that others determine exactly, the narrowest and the last first.

    It changes no prediction. Kept, it would share its effect with them in an arbitrary way.
    """
    n_rows, width = features.shape
    if width > min(_MOST_FEATURES, n_rows / 2) or len(terms) < 2:
        return kinds
    gram, means = features.T @ features / n_rows, np.asarray(features.mean(axis=0))
    covariance = (gram.toarray() if sparse.issparse(gram) else gram) - np.outer(means, means)
    varies = covariance.diagonal() > 1e-12
    varies[offsets(terms)] = False
    owners = np.repeat([term.name for term in terms], [term.width for term in terms])[varies]
    scales = np.sqrt(covariance.diagonal()[varies])
    sizes, axes = np.linalg.eigh(covariance[np.ix_(varies, varies)] / np.outer(scales, scales))
    null_space, reasons = axes[:, sizes < 1e-13 * len(sizes)], {}
    for kind in sorted(kinds, key=lambda kind: -(owners == kind.name).sum())[::-1]:
        own = null_space[owners == kind.name]
        if own.size and np.linalg.matrix_rank(own, _TOLERANCE) == len(own):
            partners = owners[np.abs(null_space @ own.T).max(axis=1) > _TOLERANCE].tolist()
            others = [repr(name) for name in dict.fromkeys(partners) if name != kind.name]
            reasons[kind.name] = f"it follows exactly from {listed(others, 4)}"
            null_space = null_space @ linalg.null_space(own)
    return [Kind(k.name, LEFT_OUT, reasons[k.name]) if k.name in reasons else k for k in kinds]


@contextmanager
def naming_terms(terms: list[Term], has_classes: bool) -> Iterator[None]:
    """Reword warnings of separation so that they name terms, not the features' numbers."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in (each.message for each in caught):
        if isinstance(warning, SeparationWarning):
            names = feature_names(terms)
            blamed = listed([repr(names[k]) for k in warning.features], 6)
            fact = "The class of some rows" if has_classes else "A target of zero in some rows"
            penalised = "use the model 'logistic'" if has_classes else "leave alpha to be tuned"
            warning = SeparationWarning(
                f"{fact} follows without error from {blamed}, so those coefficients have no "
                f"bound. Merge such levels, drop such columns, or {penalised}."
            )
        warnings.warn(warning, stacklevel=5)
