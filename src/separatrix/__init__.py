"""Linear models that reach their optimum, quickly, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from separatrix.estimators.hyperplane import Hyperplane as Hyperplane
    from separatrix.estimators.linear_svm import LinearSVC as LinearSVC
    from separatrix.estimators.linear_svm import LinearSVR as LinearSVR
    from separatrix.estimators.logistic import LogisticRegression as LogisticRegression
    from separatrix.estimators.neighbours import KNeighborsClassifier as KNeighborsClassifier
    from separatrix.estimators.neighbours import KNeighborsRegressor as KNeighborsRegressor
    from separatrix.estimators.svc import SVC as SVC
    from separatrix.estimators.svr import SVR as SVR

__version__ = "0.1.0"

# Imported on first use, so that `separatrix --help` need not wait for scikit-learn and Numba.
_HOMES = {
    "Hyperplane": "estimators.hyperplane",
    "KNeighborsClassifier": "estimators.neighbours",
    "KNeighborsRegressor": "estimators.neighbours",
    "LinearSVC": "estimators.linear_svm",
    "LinearSVR": "estimators.linear_svm",
    "LogisticRegression": "estimators.logistic",
    "SVC": "estimators.svc",
    "SVR": "estimators.svr",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'separatrix' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"separatrix.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
