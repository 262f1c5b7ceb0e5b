"""Exports of models with a log link, and of robust and quantile ones, predict as the models do."""

import numpy as np
import onnxruntime
import pytest
from databases import DUCKDB
from policies import policies

import separatrix as sx

FRAME, CLAIMS, _, PRICE = policies(300)
NUMBERS = FRAME[["years", "age"]]


def run_onnx(model, X):
    session = onnxruntime.InferenceSession(sx.to_onnx(model).SerializeToString())
    return session.run(None, {"X": np.asarray(X)})[0]


@pytest.mark.parametrize(
    "model",
    [
        sx.PoissonRegressor(offset="years"),
        sx.GammaRegressor(),
        sx.TweedieRegressor(power=0),
        sx.HuberRegressor(),
        sx.QuantileRegressor(alpha=0),
    ],
    ids=repr,
)
def test_an_estimator_in_onnx(model):
    model.fit(NUMBERS, PRICE)
    np.testing.assert_allclose(run_onnx(model, NUMBERS), model.predict(NUMBERS), 1e-10)


@pytest.mark.parametrize("name", ["gamma", "tweedie", "huber", "quantile"])
def test_a_table_model_in_both(name):
    model = sx.TableModel(name, settings={"alpha": 0.001}, cv=2).fit(NUMBERS, PRICE)
    expected = model.predict(NUMBERS)
    np.testing.assert_allclose(run_onnx(model, NUMBERS), expected, 1e-10)
    np.testing.assert_allclose(DUCKDB.query(NUMBERS, sx.to_sql(model))["prediction"], expected)


def test_an_exposure_in_onnx():
    model = sx.TableModel(exposure="years", settings={"alpha": 0.01}, cv=2).fit(NUMBERS, CLAIMS)
    np.testing.assert_allclose(run_onnx(model, NUMBERS), model.predict(NUMBERS), 1e-10)
    assert np.isnan(run_onnx(model, [[0.0, 30], [-1, 30], [np.nan, 30]])).all()
