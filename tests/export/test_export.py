"""Exports against the real engines."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from databases import SQLITE
from samples import customers
from saved_models import CLASSES, ESTIMATORS, LATER_ESTIMATORS, NUMBERS, X, fitted, rows_for
from sklearn.base import is_classifier
from typer.testing import CliRunner

import separatrix as sx
from separatrix import TableModel, to_onnx, to_sql
from separatrix.cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FRAME, LEFT, SPEND = customers()
FRAME = FRAME.drop(columns="comment")
THREE = pd.cut(SPEND, 3, labels=["low", "it's", 'a"b']).astype(str)


def assert_onnx_agrees(model, rows, **options):
    session = onnxruntime.InferenceSession(to_onnx(model, **options).SerializeToString())
    names = [each.name for each in session.get_outputs()]
    found = dict(zip(names, session.run(None, {"X": np.asarray(rows)}), strict=True))
    if not is_classifier(model):
        np.testing.assert_allclose(
            found["prediction"], model.predict(rows), 1e-9, 1e-9, strict=True
        )
        return
    assert found["label"].tolist() == model.predict(rows).tolist()
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), 1e-7, 1e-12)
    if hasattr(model, "decision_function"):
        np.testing.assert_allclose(
            found["scores"].squeeze(), model.decision_function(rows), 1e-7, 1e-9
        )


@pytest.mark.parametrize(
    "name", [n for n in ESTIMATORS | LATER_ESTIMATORS if not n.startswith(("KNeigh", "OneClass"))]
)
def test_onnx_of_every_estimator(name):
    assert_onnx_agrees(fitted(name), 2 * (rows_for(name) if name.endswith("frame") else X))


@pytest.mark.parametrize("y", [CLASSES, NUMBERS > 0, np.arange(45) % 5])
@pytest.mark.parametrize(
    "model",
    [
        sx.SVC(),
        sx.SVC(kernel="poly", coef0=1),
        sx.SVC(kernel="sigmoid"),
        sx.SVC(probability=True),
        sx.LogisticRegression(multi_class="ovr"),
        sx.SGDClassifier(loss="modified_huber"),
    ],
)
def test_onnx_of_classifiers(model, y):
    assert_onnx_agrees(model.fit(X, y), 1.5 * X)


def test_onnx_with_offsets_float32_and_several_targets():
    assert_onnx_agrees(sx.SVR(gamma=1).fit(X + 1.7e9, NUMBERS), X + 1.7e9)
    assert_onnx_agrees(sx.SVR(epsilon=99).fit(X, NUMBERS), X)
    assert_onnx_agrees(sx.Ridge().fit(X, X[:, :2]), X.astype(np.float32), dtype=np.float32)


@pytest.mark.parametrize("name", ["auto", "rbf-svm"])
@pytest.mark.parametrize("y", [LEFT, THREE, SPEND])
def test_onnx_of_a_table_model(name, y):
    frame = FRAME[["age"]].assign(other=np.sin(FRAME["row"]))
    model = TableModel(name, cost=3 if y is LEFT else None).fit(frame, y)
    assert_onnx_agrees(model, frame.assign(other=frame["other"].where(FRAME["row"] > 3)))


@pytest.mark.parametrize(
    ("export", "make", "message"),
    [
        (to_onnx, lambda: fitted("KNeighborsClassifier"), "KNeighborsClassifier"),
        (to_onnx, lambda: sx.SVR(kernel="precomputed").fit(X @ X.T, NUMBERS), "'precomputed'"),
        (to_onnx, lambda: fitted("TableModel-classes"), "column 'plan'"),
        (to_sql, lambda: fitted("TableModel-classes"), "column 'comment'"),
        (to_sql, lambda: fitted("TableModel-numbers"), "'rbf-svm'"),
        (to_sql, lambda: fitted("Ridge"), "Ridge"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(export, make, message):
    with pytest.raises((TypeError, ValueError), match=f"Cannot export .*{message}"):
        export(make())


@pytest.mark.parametrize("name", ["ridge", "rbf-svm"])
def test_numbered_features_are_zero_where_missing(name, tmp_path):
    lines = [f"{y} 1:{a} 2:{b} 4:{c}" for y, (a, b, c) in zip(NUMBERS, X, strict=True)]
    (tmp_path / "rows.svm").write_text("\n".join(lines))
    command = ["fit", tmp_path / "rows.svm", "--model", name, "--out", tmp_path / "m.model"]
    assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
    model = sx.load(tmp_path / "m.model")
    frame = pd.DataFrame(np.where(X > 0.8, np.nan, X), columns=["1", "2", "4"])
    assert_onnx_agrees(model, frame)
    if name == "ridge":
        found = SQLITE.query(frame, to_sql(model))["prediction"]
        np.testing.assert_allclose(found, model.predict(frame), 1e-10)


def test_onnx_of_a_table_model_whose_coefficients_are_all_zero():
    frame = FRAME[["age"]]
    model = TableModel("lasso", settings={"alpha": 1e6}).fit(frame, SPEND)
    assert not model.coef_.any()
    assert_onnx_agrees(model, frame)
