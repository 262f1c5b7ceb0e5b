"""The candidates of a path share their prepared rows, and a model's link comes from its family."""

import sqlite3
from contextlib import closing

import numpy as np
import onnxruntime
import pytest

from separatrix import Ridge, TableModel, to_onnx, to_sql
from separatrix.estimators.base.path import PATH_PARAMETERS
from separatrix.export.links import INVERSE_LINKS, InverseLink
from separatrix.objective.family import GAUSSIAN, Link
from separatrix.tabular import candidates
from separatrix.tabular.candidates import Shape, paths_for

MODELS = [(name, True) for name in candidates._CLASSIFIERS]
MODELS += [(name, False) for name in candidates._REGRESSORS]


@pytest.mark.parametrize(("name", "has_classes"), MODELS)
def test_a_path_varies_only_path_parameters_whichever_setting_is_fixed(name, has_classes):
    def models(given):
        (path,) = paths_for([name], has_classes, given, Shape(1000, 3.0, 2.0), 0)
        return [each.model.get_params() for each in path]

    settings = models({})[0]
    if "C" in settings:  # An alpha that only restates it cannot be set.
        settings.pop("alpha", None)
    for own in ("increasing", "decreasing", "categorical", "exposure"):  # TableModel sets these.
        settings.pop(own, None)
    for given in [{}, *({key: value} for key, value in settings.items())]:
        first, *others = models(given)
        varied = {key for other in others for key in first if other[key] != first[key]}
        assert varied <= PATH_PARAMETERS.keys() - given.keys()


def test_predictions_and_exports_follow_the_family_s_link(monkeypatch):
    X = {"x": [0.0, 1, 2, 3, 4, 5]}
    model = TableModel("ridge", task="regression", cv=2).fit(X, [0.1, 0.5, 0.6, 1.2, 1.3, 1.9])
    expected = np.exp(model.predict(X))
    monkeypatch.setattr(Ridge, "_family", GAUSSIAN._replace(link=Link("cubit", np.exp)))
    np.testing.assert_allclose(model.predict(X), expected)
    for export in (to_sql, to_onnx):
        with pytest.raises(ValueError, match="the link 'cubit'"):
            export(model)
    forms = InverseLink(lambda scores: [f"EXP({scores[0]})"], lambda graph, x: graph("Exp", x))
    monkeypatch.setitem(INVERSE_LINKS, "cubit", forms)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data AS SELECT 5 AS x")
        assert database.execute(to_sql(model)).fetchone()[0] == pytest.approx(expected[-1])
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": np.c_[X["x"]]})[0], expected)
