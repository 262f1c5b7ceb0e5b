"""Rows are ranked by their predictions and cut into tenths, to compare each with the truth.

One row's count says little, but the rate of a tenth of the rows can be checked.
"""

from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Floats
from separatrix.tabular.metrics import METRICS, Predictions, ratio_of

_FEWEST_IN_PART = 10


class Tenths(NamedTuple):
    """Each array has an entry for each tenth, or for larger parts if rows are few or tied."""

    predicted: Floats  # for each unit of any exposure
    found: Floats  # the same of the truth; or, for a quantile, the share at or below it
    low: Floats
    high: Floats


def by_tenth(rows: Predictions) -> Tenths:
    exposures = np.ones(len(rows.truth)) if rows.exposures is None else rows.exposures
    count = int(np.clip(len(exposures) // _FEWEST_IN_PART, 1, 10))
    # Equal rates differ by rounding, once they are divided out again.
    rates = (rows.predicted / exposures).astype(np.float32)
    cuts = np.quantile(
        rates, np.arange(1, count) / count, weights=rows.weights, method="inverted_cdf"
    )
    parts, entries = np.searchsorted(cuts, rates), []
    for is_own in (parts == k for k in np.unique(parts[rows.weights > 0])):
        own, sizes = rows.take(is_own), exposures[is_own]
        if rows.estimand.quantile is None:
            # A mean's interval is a loss's: it is symmetric on a log scale.
            metric, found = METRICS["mae"], ratio_of(own.truth, sizes, own.weights)
        else:
            metric, found = METRICS["coverage"], METRICS["coverage"].estimate(own)
        ends = metric.interval(found, np.arange(len(sizes)))
        entries.append([ratio_of(own.predicted, sizes, own.weights).value, found.value, *ends])
    return Tenths(*np.transpose(entries))
