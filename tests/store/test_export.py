"""Exports against the real engines."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from samples import customers
from saved_models import CLASSES, ESTIMATORS, NUMBERS, X, fitted
from sklearn.base import is_classifier

import separatrix as sx
from separatrix import TableModel, to_onnx, to_sql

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


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if not name.startswith("KNeigh")])
def test_onnx_of_every_estimator(name):
    assert_onnx_agrees(fitted(name), 2 * X)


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


def query(dialect, frame, sql):
    if dialect == "duckdb":
        with duckdb.connect() as database:
            database.register("data", frame)
            return database.sql(sql).df()
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("data", database, index=False)
        return pd.read_sql(sql, database)


def assert_sql_agrees(model, frame, dialect):
    found = query(dialect, frame, to_sql(model, dialect=dialect, keep=["row"]))
    assert found["row"].tolist() == frame["row"].tolist()
    if is_classifier(model):
        assert found["prediction"].tolist() == model.predict(frame).tolist()
        np.testing.assert_allclose(found.iloc[:, 2:], model.predict_proba(frame), 1e-9, 1e-200)
    else:
        np.testing.assert_allclose(found["prediction"], model.predict(frame), 1e-10)


each_engine = pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])


@each_engine
@pytest.mark.parametrize(
    ("y", "settings"),
    [
        (LEFT, {"model": "linear-svm", "cost": 4, "positive": "No"}),
        (LEFT == "Yes", {"model": "logistic", "cost": 4}),
        (THREE, {"model": "logistic"}),
        (SPEND, {"model": "ridge"}),
    ],
)
def test_sql(dialect, y, settings):
    timed = FRAME["joined"] + pd.to_timedelta(FRAME["row"] % 3 * 9, "h")
    model = TableModel(**settings).fit(FRAME.assign(joined=timed), y)
    fresh = customers(seed=1)[0]
    assert_sql_agrees(model, fresh, dialect)
    fresh.loc[:5, "plan"] = [" PRO", "BÁSIC", "new", None, "", "o'neil"]
    fresh.loc[3, "joined"], fresh.loc[4, "age"] = pd.NaT, 1e7
    fresh["age"] = [str(age) if age == age else " " for age in fresh["age"]]
    assert_sql_agrees(model, fresh, dialect)


@each_engine
def test_names_and_labels_stay_text_in_sql(dialect):
    attack = "x\"'); DROP TABLE data; --\n\\"
    frame = (
        FRAME[["row", "age", "plan"]]
        .replace("Pro", attack.strip())
        .rename(columns={"plan": attack})
    )
    assert_sql_agrees(TableModel().fit(frame, LEFT.replace("Yes", attack)), frame, dialect)


@each_engine
def test_sql_gives_null_for_a_number_it_cannot_read_and_folds_any_letter(dialect):
    frame = FRAME[["row", "age", "plan"]].replace({"Pro": "İzmir", "Básic": "Straße"})
    assert_sql_agrees(model := TableModel("logistic").fit(frame, LEFT), frame, dialect)
    found = query(dialect, frame[:2].assign(age=["$1,200", "12%"]), to_sql(model))
    assert found.isna().all(axis=None)


def test_sql_fails_on_a_missing_column_and_takes_many():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 1200))).add_prefix("x")
    model = TableModel("ridge", settings={"alpha": 1}, cv=2).fit(wide, wide["x0"] * 2)
    assert_sql_agrees(model, wide.assign(row=1), "sqlite")
    with pytest.raises(Exception, match="no such column"):
        query("sqlite", wide.drop(columns="x7"), to_sql(model))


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
