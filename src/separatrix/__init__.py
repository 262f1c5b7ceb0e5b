"""Linear models that reach their optimum, quickly, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from separatrix import plot as plot
    from separatrix.estimators.hyperplane import Hyperplane as Hyperplane
    from separatrix.estimators.lasso import ElasticNet as ElasticNet
    from separatrix.estimators.lasso import Lasso as Lasso
    from separatrix.estimators.least_squares import LinearRegression as LinearRegression
    from separatrix.estimators.least_squares import Ridge as Ridge
    from separatrix.estimators.least_squares import RidgeClassifier as RidgeClassifier
    from separatrix.estimators.linear_svm import LinearSVC as LinearSVC
    from separatrix.estimators.linear_svm import LinearSVR as LinearSVR
    from separatrix.estimators.logistic import LogisticRegression as LogisticRegression
    from separatrix.estimators.neighbours import KNeighborsClassifier as KNeighborsClassifier
    from separatrix.estimators.neighbours import KNeighborsRegressor as KNeighborsRegressor
    from separatrix.estimators.paths import enet_path as enet_path
    from separatrix.estimators.paths import lasso_path as lasso_path
    from separatrix.estimators.paths import logistic_path as logistic_path
    from separatrix.estimators.sgd_classifier import Perceptron as Perceptron
    from separatrix.estimators.sgd_classifier import SGDClassifier as SGDClassifier
    from separatrix.estimators.sgd_regressor import SGDRegressor as SGDRegressor
    from separatrix.estimators.svc import SVC as SVC
    from separatrix.estimators.svr import SVR as SVR
    from separatrix.inference.diagnosis import diagnose as diagnose
    from separatrix.inference.reasons import explain as explain
    from separatrix.inference.summaries import summary as summary
    from separatrix.selection.grid import GridSearchCV as GridSearchCV
    from separatrix.selection.grid import validation_curve as validation_curve
    from separatrix.selection.lasso_cv import ElasticNetCV as ElasticNetCV
    from separatrix.selection.lasso_cv import LassoCV as LassoCV
    from separatrix.selection.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from separatrix.selection.ridge_cv import RidgeCV as RidgeCV
    from separatrix.store.model_file import load as load
    from separatrix.store.model_file import save as save
    from separatrix.store.onnx_export import to_onnx as to_onnx
    from separatrix.store.sql import to_sql as to_sql
    from separatrix.tables.model import TableModel as TableModel
    from separatrix.tables.reading.to_frame import read_table as read_table
    from separatrix.views.explorer.widget import explore as explore
    from separatrix.views.reports import report as report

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
    "Perceptron": "estimators.sgd_classifier",
    "SGDClassifier": "estimators.sgd_classifier",
    "SGDRegressor": "estimators.sgd_regressor",
    "ElasticNet": "estimators.lasso",
    "Lasso": "estimators.lasso",
    "LinearRegression": "estimators.least_squares",
    "Ridge": "estimators.least_squares",
    "RidgeClassifier": "estimators.least_squares",
    "enet_path": "estimators.paths",
    "lasso_path": "estimators.paths",
    "logistic_path": "estimators.paths",
    "GridSearchCV": "selection.grid",
    "validation_curve": "selection.grid",
    "LogisticRegressionCV": "selection.logistic_cv",
    "LassoCV": "selection.lasso_cv",
    "ElasticNetCV": "selection.lasso_cv",
    "RidgeCV": "selection.ridge_cv",
    "read_table": "tables.reading.to_frame",
    "TableModel": "tables.model",
    "save": "store.model_file",
    "load": "store.model_file",
    "to_onnx": "store.onnx_export",
    "to_sql": "store.sql",
    "summary": "inference.summaries",
    "explain": "inference.reasons",
    "diagnose": "inference.diagnosis",
    "report": "views.reports",
    "explore": "views.explorer.widget",
}
__all__ = [*_HOMES, "plot"]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("separatrix.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'separatrix' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"separatrix.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
