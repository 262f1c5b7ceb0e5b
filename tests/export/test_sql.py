import numpy as np
import pandas as pd
import pytest
from databases import DUCKDB, SQLITE, postgresql
from policies import policies
from samples import customers
from sklearn.base import is_classifier

from separatrix import TableModel, to_sql

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FRAME, LEFT, SPEND = customers()
FRAME = FRAME.drop(columns="comment")
THREE = pd.cut(SPEND, 3, labels=["low", "it's", 'a"b']).astype(str)


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgresql"])
def engine(request):
    if request.param == "postgresql":
        with postgresql() as server:
            yield server
    else:
        yield DUCKDB if request.param == "duckdb" else SQLITE


def assert_sql_agrees(model, frame, engine):
    found = engine.query(frame, to_sql(model, dialect=engine.dialect, keep=["row"]))
    assert found["row"].tolist() == frame["row"].tolist()
    if is_classifier(model):
        assert found["prediction"].tolist() == model.predict(frame).tolist()
        np.testing.assert_allclose(found.iloc[:, 2:], model.predict_proba(frame), 1e-9, 1e-200)
    else:
        np.testing.assert_allclose(found["prediction"], model.predict(frame), 1e-10)


@pytest.mark.parametrize(
    ("y", "settings"),
    [
        (LEFT, {"model": "linear-svm", "cost": 4, "positive": "No"}),
        (LEFT == "Yes", {"model": "logistic", "cost": 4}),
        (THREE, {"model": "logistic"}),
        (SPEND, {"model": "ridge"}),
    ],
)
def test_sql(engine, y, settings):
    timed = FRAME["joined"] + pd.to_timedelta(FRAME["row"] % 3 * 9, "h")
    model = TableModel(**settings).fit(FRAME.assign(joined=timed), y)
    fresh = customers(seed=1)[0]
    assert_sql_agrees(model, fresh, engine)
    fresh.loc[:5, "plan"] = [" PRO", "BÁSIC", "new", None, "", "o'neil"]
    fresh.loc[3, "joined"], fresh.loc[4, "age"] = pd.NaT, 1e7
    fresh["age"] = [str(age) if age == age else " " for age in fresh["age"]]
    assert_sql_agrees(model, fresh, engine)


def test_names_and_labels_stay_text_in_sql(engine):
    attack = "x\"'); DROP TABLE data; --\n\\"
    frame = (
        FRAME[["row", "age", "plan"]]
        .replace("Pro", attack.strip())
        .rename(columns={"plan": attack})
    )
    assert_sql_agrees(TableModel().fit(frame, LEFT.replace("Yes", attack)), frame, engine)


def test_sql_gives_null_for_a_number_it_cannot_read_and_folds_any_letter(engine):
    frame = FRAME[["row", "age", "plan"]].replace({"Pro": "İzmir", "Básic": "Straße"})
    assert_sql_agrees(model := TableModel("logistic").fit(frame, LEFT), frame, engine)
    found = engine.query(frame[:2].assign(age=["$1,200", "12%"]), to_sql(model))
    assert found.isna().all(axis=None)


def test_sql_fails_on_a_missing_column_and_takes_many():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 1200))).add_prefix("x")
    model = TableModel("ridge", settings={"alpha": 1}, cv=2).fit(wide, wide["x0"] * 2)
    assert_sql_agrees(model, wide.assign(row=1), SQLITE)
    with pytest.raises(Exception, match="no such column"):
        SQLITE.query(wide.drop(columns="x7"), to_sql(model))


def line_model():
    return TableModel("ols").fit({"x": np.arange(20) / 2}, 3 * np.arange(20) + 1.0)


def test_text_is_a_number_just_where_python_reads_one(engine):
    random, signs = np.random.default_rng(0), list("0123456789" + "+-.e" * 3 + "EN M")
    cells = ["10-20", "2024-01-05", "5-", "1.234.567", "E", "1e", "+-1", "1e999", "12E4567", "NM"]
    cells += ["-1.5E+3", "\t7\r\n", "\xa0.5", "1e-120", "+2.", "inf"]
    cells += ["".join(random.choice(signs, random.integers(2, 7))) for _ in range(1500)]

    def number(text):
        try:
            value = float(text)
        except ValueError:
            return np.nan
        is_sound = np.isfinite(value) and abs(int(text.lower().partition("e")[2] or 0)) < 290
        return value if is_sound else np.nan

    cells = [cell for cell in cells if cell.strip() not in ("", "-", "--", ".")]
    found = engine.query(pd.DataFrame({"x": cells}), to_sql(line_model()))["prediction"]
    np.testing.assert_allclose(found.astype(float), [6 * number(c) + 1 for c in cells], 1e-9, 1e-9)


def test_booleans_are_numbers_and_levels(engine):
    frame = FRAME[["row", "age"]].assign(flag=FRAME["row"] % 2)
    target = SPEND + 50 * frame["flag"]
    flags = frame.assign(flag=frame["flag"] == 1)
    for training in (frame, flags, frame.replace({"flag": {0: "no", 1: "yes"}})):
        assert_sql_agrees(TableModel("ridge").fit(training, target), flags, engine)


def test_levels_match_with_any_blank_at_an_end_and_by_case_where_it_matters(engine):
    codes = FRAME["row"] % 4
    frame = FRAME[["row"]].assign(gene=np.array(["AA", "Aa", "aa", "None\xa0"])[codes])
    model = TableModel("ridge").fit(frame, 10 * codes + np.sin(frame["row"]))
    cells = ["AA\r", "\tAa", "aa\xa0", "aA", "NONE\n", "\u3000none", "\ufeffAA"]
    assert_sql_agrees(model, pd.DataFrame({"row": range(7), "gene": cells}), engine)
    assert "\r" not in to_sql(model)


def test_a_date_in_another_spelling_gives_null(engine):
    model = TableModel("ridge").fit(FRAME[["joined"]], SPEND)
    frame = pd.DataFrame({"joined": ["01/02/2021", "soon", "20210201", "2021-02-01"]})
    found = engine.query(frame, to_sql(model, dialect=engine.dialect))
    assert found["prediction"].isna().tolist() == [True, True, True, False]


def test_an_exposure_scales_the_prediction_and_a_bad_one_gives_null(engine):
    frame, claims, *_ = policies(300)
    model = TableModel(exposure="years", settings={"alpha": 0.01}, cv=2).fit(frame, claims)
    assert_sql_agrees(model, frame.assign(row=range(300)), engine)
    query = to_sql(model, dialect=engine.dialect)
    found = engine.query(frame[:4].assign(years=[0, -1, np.nan, 2]), query)
    assert found["prediction"].isna().tolist() == [True, True, True, False]
