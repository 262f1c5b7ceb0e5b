"""Kinds of term that the package does not know, through fitting, reasons, SQL and ONNX."""

import json
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from databases import DUCKDB, SQLITE, postgresql
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

from separatrix import TableModel, explain, summary, to_onnx, to_sql
from separatrix.terms.base import Features, Slot, Term
from separatrix.terms.cells import Input
from separatrix.terms.expression import Imputed, Interpolation, Product, evaluate, weighted_sum

KNOTS = np.array([20.0, 30, 45, 50, 70])
USUAL_AGE = 40.0


@dataclass(frozen=True, eq=False)
class Curve(Term):
    """Piecewise linear, with a coefficient for its value at each knot."""

    width = len(KNOTS)

    def features(self):
        return Features([f"{self.column} at {knot:g}" for knot in KNOTS])

    def encode(self, cells, rows):
        x = evaluate(Imputed(Input(self.column), USUAL_AGE), cells, rows).clip(*KNOTS[[0, -1]])
        left = np.searchsorted(KNOTS[1:-1], x)
        share = (x - KNOTS[left]) / np.diff(KNOTS)[left]
        return [Slot(left, 1 - share), Slot(left + 1, share)]

    def expression(self, coef):
        return Interpolation(Imputed(Input(self.column), USUAL_AGE), KNOTS, coef)


@dataclass(frozen=True, eq=False)
class Pair(Term):
    """The product of two columns."""

    other: str
    width = 1

    @property
    def columns(self):
        return self.column, self.other

    def features(self):
        return Features([f"{self.column} times {self.other}"])

    def encode(self, cells, rows):
        return [Slot(0, evaluate(self.expression([1.0]), cells, rows))]

    def expression(self, coef):
        factors = (Imputed(Input(column), 0.0) for column in self.columns)
        return weighted_sum(coef, [Product(*factors)])


class CurvedModel(TableModel):
    def _learn_terms(self, table, apart, rows):
        usual = super()._learn_terms(table, apart, rows)
        return [Curve("age"), *(t for t in usual if t.column != "age"), Pair("dose", "hours")]


def patients(count, seed):
    random = np.random.default_rng(seed)
    age = np.where(random.random(count) < 0.1, np.nan, random.uniform(10, 80, count))
    age[: len(KNOTS)] = KNOTS
    dose, hours = random.uniform(-2, 3, (2, count)).round(3)
    return pd.DataFrame({"age": age.round(2), "dose": dose, "hours": hours})


TRAINING, NEW = patients(300, 0), patients(40, 1)
RISK = np.abs(TRAINING["age"].fillna(USUAL_AGE) - 45) / 3 + TRAINING["dose"] * TRAINING["hours"]
RISK += np.sin(np.arange(300))


def by_hand(frame):
    """Return the features, without any of the package's code."""
    hats = [np.interp(frame["age"].fillna(USUAL_AGE), KNOTS, unit) for unit in np.eye(len(KNOTS))]
    lines = TRAINING[["dose", "hours"]]
    standardised = (frame[lines.columns] - lines.mean()) / lines.std(ddof=0)
    return np.column_stack([*hats, standardised, frame["dose"] * frame["hours"]])


REFERENCE = Ridge(alpha=0.5).fit(by_hand(TRAINING), RISK)
EXPECTED = REFERENCE.predict(by_hand(NEW))


@pytest.fixture(scope="module")
def model():
    return CurvedModel("ridge", settings={"alpha": 0.5}, cv=2).fit(TRAINING, RISK)


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgresql"])
def engine(request):
    if request.param == "postgresql":
        with postgresql() as server:
            yield server
    else:
        yield DUCKDB if request.param == "duckdb" else SQLITE


def run_onnx(model, frame):
    exported = to_onnx(model)
    columns = json.loads(exported.metadata_props[0].value)
    assert columns == ["age", "dose", "hours"]
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    return session.run(None, {"X": frame[columns].to_numpy()})


def test_predictions_and_names(model):
    np.testing.assert_allclose(model.predict(NEW), EXPECTED, 1e-8)
    names = model.get_feature_names_out().tolist()
    assert names[4:] == ["age at 70", "dose", "hours", "dose times hours"]
    straight = TableModel(**model.get_params()).fit(TRAINING, RISK)
    # The folds had the new terms too.
    assert model.comparison_[0]["score"] < straight.comparison_[0]["score"] / 2


def test_reasons(model):
    found = explain(model, NEW)
    assert found.columns == ["age", "dose", "hours", "dose and hours"]
    parts = (by_hand(NEW) - by_hand(TRAINING).mean(axis=0)) * REFERENCE.coef_
    shares = np.add.reduceat(parts, [0, 5, 6, 7], axis=1)
    np.testing.assert_allclose(found.contributions, shares, 1e-7, 1e-9)
    np.testing.assert_allclose(found.base + found.contributions.sum(axis=1), EXPECTED, 1e-8)
    first = NEW.iloc[0]
    assert {reason.partition(" (")[0] for reason in found.reasons(4)[0]} >= {
        "age = 20",
        f"dose = {first['dose']} and hours = {first['hours']}",
    }


def test_no_sentence_reads_one_coefficient_of_a_basis(model):
    assert summary(model, TRAINING, RISK).sentences == []


def test_sql(model, engine):
    query = to_sql(model, dialect=engine.dialect)
    np.testing.assert_allclose(engine.query(NEW, query)["prediction"], EXPECTED, 1e-8)
    assert engine.query(NEW[:1].assign(age="old"), query)["prediction"].isna().all()


def test_onnx(model):
    np.testing.assert_allclose(run_onnx(model, NEW)[0], EXPECTED, 1e-8)


def test_exports_of_several_classes():
    model = CurvedModel("logistic", settings={"C": 1}, cv=2)
    model.fit(TRAINING, pd.qcut(RISK, 3, labels=["a", "b", "c"]).astype(str))
    inner = model.estimator_
    expected = softmax(by_hand(NEW) @ inner.coef_.T + inner.intercept_, axis=1)
    np.testing.assert_allclose(run_onnx(model, NEW)[1], expected, 1e-9)
    np.testing.assert_allclose(SQLITE.query(NEW, to_sql(model)).iloc[:, 1:], expected, 1e-9)


def test_onnx_of_a_kernel_on_the_new_features():
    settings = {"C": 1, "gamma": 0.1, "tol": 1e-7}
    model = CurvedModel("rbf-svm", settings=settings, cv=2).fit(TRAINING, RISK)
    mean, spread = RISK.mean(), RISK.std(ddof=0)
    theirs = SVR(**settings).fit(by_hand(TRAINING), (RISK - mean) / spread)
    expected = mean + spread * theirs.predict(by_hand(NEW))
    np.testing.assert_allclose(run_onnx(model, NEW)[0], expected, atol=0.01)
