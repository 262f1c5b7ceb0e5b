"""A `TableModel`'s parameters are read as one model's name, and the settings fixed for it."""

import math
from typing import NamedTuple

from sklearn.base import BaseEstimator

from separatrix.io.kinds import FEW_VALUES
from separatrix.io.spelling import listed
from separatrix.io.table import TableError
from separatrix.tabular.candidates import ADDITIVE, LOG_LINK, Settings, predicts_classes

_UNPENALISED = ("ols", "logit")
_MAY_BE_UNPENALISED = (*LOG_LINK, "huber", "quantile")
# Each of these parameters suits only some models, and by itself asks for the first of them.
_SUITED = {"quantile": ("quantile",), "power": ("tweedie",), "exposure": LOG_LINK}
_FOR_NUMBERS = {"family", "power", "quantile"}
_DEFAULTS = {"quantile": {"quantile": 0.5}, "tweedie": {"power": 1.5}}


class Request(NamedTuple):
    name: str
    settings: Settings
    has_exposure: bool

    @property
    def is_unpenalised(self) -> bool:
        is_lifted = self.name in _MAY_BE_UNPENALISED and self.settings.get("alpha") == 0
        return is_lifted or self.name in _UNPENALISED

    @property
    def most_with_reference(self) -> float:
        """The most levels of a category in which one has no feature, to compare the others with.

        A rate ratio is clearest against a reference. But among many penalised levels, that one
        could never differ from the average.
        """
        return math.inf if self.is_unpenalised else FEW_VALUES if self.name in LOG_LINK else 2

    @property
    def needs_numbers(self) -> bool:
        is_for_numbers = not _FOR_NUMBERS.isdisjoint(self.settings) or self.has_exposure
        return not predicts_classes(self.name) or (self.name == ADDITIVE and is_for_numbers)


def request_of(model: BaseEstimator) -> Request:
    """Return what a `TableModel` asks for, and raise if its parameters contradict each other."""
    name, settings = model.model, dict(model.settings or {})
    for key, suited in _SUITED.items():
        if (value := getattr(model, key)) is None:
            continue
        name = suited[0] if name == "auto" else name
        if name not in (*suited, ADDITIVE):
            models = listed([*suited, ADDITIVE])
            raise TableError(f"Model {name!r} takes no {key}. That is for {models}.")
        if key != "exposure" and settings.setdefault(key, value) != value:
            raise TableError(f"The {key} is given twice, as {value} and as {settings[key]}.")
    if model.exposure is not None and (
        "offset" in settings or settings.get("link", "log") != "log"
    ):
        raise TableError("An exposure sets the offset and needs the log link, so set neither.")
    return Request(name, _DEFAULTS.get(name, {}) | settings, model.exposure is not None)
