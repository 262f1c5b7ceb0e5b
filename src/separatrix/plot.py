"""Pictures of models. Each draws on the Matplotlib `ax` given, or a new one, and returns it.

`terms` draws several, and so takes and returns a figure.
Colours are Okabe and Ito's, which the colour-blind can tell apart, and shapes repeat them.
"""

from separatrix.views.plots.additive import importances, term, terms
from separatrix.views.plots.boundary import decision_boundary
from separatrix.views.plots.fits import (
    coefficients,
    regularisation_path,
    search_map,
    validation_curve,
)
from separatrix.views.plots.lessons import (
    kernel_lift,
    losses,
    optimiser_track,
    regression_line,
    sigmoids,
)
from separatrix.views.plots.scores import calibration, confusion, precision_recall, residuals, roc

__all__ = [
    "calibration",
    "coefficients",
    "confusion",
    "decision_boundary",
    "importances",
    "kernel_lift",
    "losses",
    "optimiser_track",
    "precision_recall",
    "regression_line",
    "regularisation_path",
    "residuals",
    "roc",
    "search_map",
    "sigmoids",
    "term",
    "terms",
    "validation_curve",
]
