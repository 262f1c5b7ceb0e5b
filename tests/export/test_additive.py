"""Additive models predict the same in three databases, in onnxruntime and from the command."""

import copy
import io
import json
from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from databases import DUCKDB, SQLITE, postgresql
from sklearn.base import is_classifier
from typer.testing import CliRunner

import separatrix as sx
from separatrix.cli.main import app
from separatrix.terms.pairs import PairTerm


def shops(count, seed):
    random = np.random.default_rng(seed)
    hours = pd.to_timedelta(random.integers(24 * 1200, size=count), "h")
    return pd.DataFrame(
        {
            "size": random.lognormal(size=count).round(3),
            "age": np.where(random.random(count) < 0.1, np.nan, random.integers(-9, 9, count)),
            "kind": random.choice(["Café", "O'Neil", "bar", None], count),
            "opened": pd.Timestamp("2019-01-01") + hours,
            "years": random.uniform(0.5, 2, count).round(2),
            "code": random.choice([1, 2.5, 7, np.nan], count),
        }
    )


TRAINING, NEW = shops(400, 0), shops(60, 1)
NEW.loc[:3, "size"] = [-5, 1e9, np.nan, TRAINING["size"].max()]
NEW.loc[2:5, "age"] = [-99, 99, 0.25, np.nan]
NEW.loc[4:6, "kind"] = ["unseen", "BAR", " bar"]
NEW.loc[6:8, "opened"] = [pd.NaT, pd.Timestamp("1950-03-04"), pd.Timestamp("2150-03-04")]
NEW.loc[9, "code"] = 3
SCORE = (
    np.log(TRAINING["size"]) * (TRAINING["age"].fillna(4) / 5 + (TRAINING["kind"] == "bar"))
    + (TRAINING["opened"].dt.month > 6)
    + (TRAINING["code"] == 7)
    - (TRAINING["opened"].dt.year - 2020) / 2
    + np.random.default_rng(2).normal(0, 0.3, 400)
)
THREE = pd.qcut(SCORE, 3, labels=["low", "it's", "high"]).astype(str)
COUNTS = np.random.default_rng(3).poisson(TRAINING["years"] * np.exp(SCORE.clip(-3, 3)))
MIXED, NUMBERS = ["size", "age", "kind", "opened"], ["size", "age"]
PAIR = [("size", "age")]
PAIRS = [*PAIR, ("kind", "size")]


def table(pairs, **settings):
    return sx.TableModel("additive", settings={"pairs": pairs}, cv=2, **settings)


CASES = {
    "classes": (table(PAIRS), MIXED, THREE),
    "amounts": (table(PAIRS), MIXED, SCORE.clip(0)),
    "threshold": (table(PAIR, cost=3), NUMBERS, SCORE > 0.5),
    "exposure": (table(PAIR, exposure="years"), [*NUMBERS, "years"], COUNTS),
    "classifier": (sx.AdditiveClassifier(pairs=PAIRS), MIXED, SCORE > 0.5),
    "codes": (
        sx.AdditiveClassifier(pairs=[*PAIR, ("age", "code")], categorical="code"),
        [*NUMBERS, "code"],
        THREE,
    ),
    "regressor": (sx.AdditiveRegressor(pairs=PAIR, family="gaussian"), NUMBERS, SCORE.clip(0)),
    "rates": (sx.AdditiveRegressor(pairs=PAIR, exposure="years"), [*NUMBERS, "years"], COUNTS),
}


@cache
def fitted(name):
    model, columns, y = CASES[name]
    return model.fit(TRAINING[columns], y), NEW[columns]


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgresql"])
def engine(request):
    if request.param == "postgresql":
        with postgresql() as server:
            yield server
    else:
        yield DUCKDB if request.param == "duckdb" else SQLITE


def assert_agrees(model, rows, predictions, probabilities):
    if is_classifier(model):
        assert list(predictions) == model.predict(rows).tolist()
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), 1e-9, 1e-200)
    else:
        np.testing.assert_allclose(predictions, model.predict(rows), 1e-9, 1e-12)


@pytest.mark.parametrize("name", CASES)
def test_sql(name, engine):
    model, rows = fitted(name)
    terms = getattr(model, "terms_", None) or model.encoders_
    assert any(isinstance(term, PairTerm) for term in terms)
    query = sx.to_sql(model, dialect=engine.dialect, keep="row")
    found = engine.query(rows.assign(row=range(60)), query).sort_values("row")
    assert_agrees(model, rows, found["prediction"], found.iloc[:, 2:])


@pytest.mark.parametrize("name", ["exposure", "regressor"])
def test_limits_hold_but_a_cell_that_cannot_be_read_gives_null(name, engine):
    model, rows = copy.deepcopy(fitted(name))
    low, high = np.quantile(model.predict(rows), [0.4, 0.8])
    if name == "regressor":
        model.estimator_.limits_ = low, high
    else:
        model.link_ = model.link_._replace(low=np.log(low), high=np.log(high))
    np.testing.assert_allclose(np.quantile(model.predict(rows), [0, 1]), [low, high])
    assert_agrees(model, rows, engine.query(rows, sx.to_sql(model))["prediction"], None)
    assert_agrees(model, rows, run_onnx(sx.to_onnx(model), rows)[0], None)
    rows = rows[10:14].assign(size=["1.5", "big", "1e999", "2"], age=["1", "1", "1", "1-2"])
    found = engine.query(rows, sx.to_sql(model, dialect=engine.dialect))
    assert found["prediction"].isna().tolist() == [False, True, True, True]


def test_curves_of_two_knots_under_awkward_names(engine):
    frame = pd.DataFrame({"x\"'; --": 1.0 * (SCORE > 1), "1": 3.0, "größe": TRAINING["size"]})
    model = sx.AdditiveRegressor(pairs=[(0, 2)], family="gaussian").fit(frame, SCORE)
    rows = frame[:20] * 0.75
    found = engine.query(rows, sx.to_sql(model, dialect=engine.dialect))
    assert_agrees(model, rows, found["prediction"], None)


def test_a_bad_exposure_gives_null_or_nan(engine):
    model, rows = fitted("exposure")
    rows = rows[:4].assign(years=[0, -1, np.nan, 2])
    found = engine.query(rows, sx.to_sql(model))["prediction"]
    assert found.isna().tolist() == [True, True, True, False]
    assert np.isnan(run_onnx(sx.to_onnx(model), rows)[0]).tolist() == [True, True, True, False]


def test_a_cell_is_read_once_and_only_curves_bring_layers():
    query = sx.to_sql(fitted("classes")[0])
    assert query.count('t."size"') == query.count('t."kind"') == 1
    assert "WITH" not in sx.to_sql(sx.TableModel("ols", cv=2).fit(TRAINING[MIXED], SCORE))


def run_onnx(exported, rows):
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    if exported.metadata_props:
        rows = rows[json.loads(exported.metadata_props[0].value)]
    return session.run(None, {"X": np.asarray(rows, np.float64)})


@pytest.mark.parametrize("name", ["threshold", "exposure", "codes", "regressor", "rates"])
def test_onnx(name):
    model, rows = fitted(name)
    assert_agrees(model, rows, *[*run_onnx(sx.to_onnx(model), rows), None][:2])


def test_onnx_refuses_words_and_dates_by_name():
    for column, cause in ("kind", "words"), ("opened", "dates"):
        model = sx.AdditiveRegressor(pairs=0).fit(TRAINING[["size", column]], SCORE)
        with pytest.raises(ValueError, match=f"column '{column}' to ONNX: it holds {cause}"):
            sx.to_onnx(model)


def test_a_class_of_no_weight_and_columns_of_no_name():
    X, rows = TRAINING[NUMBERS].to_numpy(), NEW[NUMBERS].to_numpy()
    model = sx.AdditiveClassifier(pairs=0).fit(X, THREE, 1.0 * (THREE != "it's"))
    assert_agrees(model, rows, *run_onnx(sx.to_onnx(model), rows)[:2])
    found = SQLITE.query(pd.DataFrame(rows).add_prefix("x"), sx.to_sql(model))
    assert_agrees(model, rows, found["prediction"], found.iloc[:, 1:])


def run(*words):
    done = CliRunner().invoke(app, list(map(str, words)))
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("name", ["classes", "exposure", "codes", "rates"])
def test_the_commands_on_a_saved_model(name, tmp_path):
    model, rows = fitted(name)
    saved, data = tmp_path / "saved.model", tmp_path / "new.csv"
    sx.save(model, saved)
    rows.to_csv(data, index=False)
    found = pd.read_csv(io.StringIO(run("predict", saved, data)))
    assert_agrees(model, rows, found["prediction"], found.iloc[:, 1:])
    explained = pd.read_csv(io.StringIO(run("predict", saved, data, "--reasons", 2)))
    pd.testing.assert_frame_equal(explained.iloc[:, :-2], found)
    assert explained["reason_1"].notna().any()
    assert run("export", saved) == sx.to_sql(model)
    if name != "classes":
        run("export", saved, "--out", tmp_path / "m.onnx")
        assert (tmp_path / "m.onnx").read_bytes() == sx.to_onnx(model).SerializeToString()
