"""Additive models are summarised, explained and diagnosed by their terms."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from separatrix import (
    AdditiveClassifier,
    AdditiveRegressor,
    GridSearchCV,
    LinearRegression,
    TableModel,
    diagnose,
    explain,
    summary,
)
from separatrix.inference import sources
from separatrix.inference.drift import drift_notes
from separatrix.inference.model_fit import model_fit
from separatrix.io.frames import as_table
from separatrix.tabular.account import account
from separatrix.tabular.descriptions import describe
from separatrix.tabular.shapes import Shape
from separatrix.terms.cells import Input
from separatrix.terms.curves import CurveTerm
from separatrix.terms.numbers import NumberTerm

N = 500
random = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": random.integers(20, 71, N).astype(float),
        "dose": random.integers(0, 11, N).astype(float),
        "city": random.choice(["Ayr", "Bath", "Cork"], N),
    }
)
OF_AGE = -(((X["age"] - 45) / 10) ** 2)
OF_CITY = X["city"].map({"Ayr": 1.5, "Bath": 0.0, "Cork": -1.5})
NOISE = random.normal(0, 0.3, N)
Y = (OF_AGE + 0.2 * X["dose"] + OF_CITY + NOISE).rename("gain")
JOINT = (X["age"] - 45) * (X["dose"] - 5) / 40


@pytest.fixture(scope="module")
def table():
    return TableModel("additive", settings={"pairs": 0}).fit(X, Y)


@pytest.fixture(scope="module")
def paired():
    return AdditiveRegressor(pairs=[("age", "dose")]).fit(X, Y + JOINT)


def words_for(heights, shares=None, link="identity"):
    knots = np.arange(len(heights), dtype=float)
    shares = np.full(len(knots), 1 / len(knots)) if shares is None else np.array(shares)
    curve = CurveTerm("x", NumberTerm.learn(Input("x"), knots), knots)
    heights = np.array([heights], float)
    shape = Shape(curve, "x", "curve", 1.0, heights, 0 * heights, shares)
    return describe(shape, 0, link, 1.0).text


@pytest.mark.parametrize(
    ("heights", "shares", "expected"),
    [
        ([0, 1, 2, 3, 4], None, "rises from 0 to 4: +4"),
        ([4, 3, 3.1, 1, 0], None, "falls from 0 to 4: -4"),
        ([0, 0.1, 0.1, 0.2, 3, 3.1], None, "rises from 0 to 5: +3.1, mostly from 3 to 4"),
        ([0, 2, 3, 2, 1], None, "peaks near 2: +3 from 0, then -2 by 4"),
        ([2, 0, 1, 2, 5], None, "dips near 1: -2 from 0, then +5 by 4"),
        ([-2, 1, -1, 2], None, "is highest near 3 (+2), lowest near 0 (-2)"),
        ([0, 1, 2, -90], [0.33, 0.33, 0.33, 0.01], "rises from 0 to 2: +2"),
        ([0, 1, 2], [0.99, 0.005, 0.005], "rises from 0 to 2: +2"),
        ([1, 1, 1], None, "is flat"),
    ],
)
def test_a_curve_is_described_by_the_bulk_of_its_rows(heights, shares, expected):
    assert words_for(heights, shares) == expected


def test_a_log_link_is_described_by_factors():
    assert words_for(np.log([1, 4, 14]), link="log").endswith("2: \N{MULTIPLICATION SIGN}14")


def test_the_account_ranks_the_terms_and_is_strict_json(table):
    found = json.loads(json.dumps(account(table), allow_nan=False))
    age, city, dose = found["terms"]
    spreads = [OF_AGE.std(), OF_CITY.std(), 0.2 * X["dose"].std()]
    assert [each["importance"] for each in (age, city, dose)] == pytest.approx(spreads, rel=0.07)
    assert float(age["description"].split()[2].strip(":")) == pytest.approx(45, abs=3)
    assert age["description"].startswith("peaks near")
    assert city["description"].startswith("is highest for Ayr (+1.")
    assert dose["description"].startswith("rises from 0 to 10: +")
    assert [each["term"] for each in found["coefficients"]][2:4] == ["city = Cork", "city = Ayr"]


def test_coefficients_can_be_added_up_by_hand(table):
    frame = table.coefficients()
    assert frame["column"].unique().tolist() == ["age", "city", "dose"]
    assert frame["term"].head(51).tolist() == [f"age at {age}" for age in range(20, 71)]
    heights = frame.set_index("term")["coefficient"]
    lines = [[f"age at {a:g}", f"dose at {d:g}", f"city = {c}"] for a, d, c in X.to_numpy()]
    sums = np.array([heights[own].sum() for own in lines])
    predicted = table.predict(X)
    np.testing.assert_allclose(sums, predicted - predicted.mean(), atol=1e-9)
    cities = frame[frame["column"] == "city"]
    expected = 0.3 * np.sqrt(
        (1 / cities["share"] - 1) / N
    )  # This is a group mean's, less the mean.
    np.testing.assert_allclose(cities["std_error"], expected, rtol=0.2)
    assert len(table.get_feature_names_out()) == len(table.coef_)
    np.testing.assert_allclose(table.features(X) @ table.coef_ + table.intercept_, predicted)


def test_a_summary_has_intervals_and_no_p_values(table):
    found = summary(table, X, Y)
    assert found.p_value is None
    assert "no p-values" in found.notes[0]
    city = found.to_frame().loc["city"]
    assert city["highest_at"] == "Ayr"
    assert city["highest_lower"] < 1.5 - OF_CITY.mean() < city["highest_upper"]
    assert found.r2 == pytest.approx(table.score(X, Y))
    assert "age at" not in repr(found)
    with pytest.raises(ValueError, match="smoothness"):
        found.marginal_effects()


def test_each_column_and_pair_has_one_contribution(paired, monkeypatch):
    monkeypatch.setattr(sources, "_BLOCK_ROWS", 64)
    found = explain(paired, X)
    assert found.columns == ["age", "dose", "city", "age and dose"]
    np.testing.assert_allclose(found.base + found.contributions.sum(axis=1), paired.predict(X))
    assert np.corrcoef(found.to_frame()["age and dose"], JOINT)[0, 1] > 0.97
    row = pd.DataFrame({"age": [np.nan, 22], "dose": [5, 0.5], "city": ["Derry", "Bath"]})
    first, second = (" | ".join(each) for each in explain(paired, row).reasons(4))
    assert "age = (empty) (" in first
    assert "city = Derry (" in first
    assert "age = 22 and dose = 0.5 (+" in second


@pytest.mark.parametrize("name", ["auto", "additive"])
def test_a_floor_is_a_contribution_of_its_own(name):
    numbers = pd.DataFrame({"a": X["age"] - 20, "b": X["dose"]}).query("a + 5 * b > 55")
    settings = {"family": "gaussian"} if name == "additive" else None
    y = numbers["a"] + 5 * numbers["b"] - 55
    model = TableModel(name, task="regression", settings=settings).fit(numbers, y)
    new = pd.DataFrame({"a": [0, 40], "b": [0, 8]})
    found, predicted = explain(model, new), model.predict(new)
    assert predicted[0] == 0
    assert found.columns == ["a", "b", "(limit)"]
    np.testing.assert_allclose(found.base + found.contributions.sum(axis=1), predicted, atol=1e-9)
    np.testing.assert_allclose(model_fit(model, new).predicted(), predicted)
    assert any(each.startswith("no prediction is below 0 (+") for each in found.reasons()[0])
    assert explain(model, new[1:]).columns == ["a", "b"]
    assert ("no better within error" in account(model).get("choice", "")) == (name == "auto")


def test_a_pipeline_is_read_in_the_users_units():
    numbers, y = X[["age", "dose"]], Y - OF_CITY
    model = make_pipeline(StandardScaler(), AdditiveRegressor(pairs=0)).fit(numbers, y)
    dose = summary(model, numbers, y).to_frame().loc["dose"]
    assert dose["description"].startswith("rises from 0 to 10")
    [reasons] = explain(model, pd.DataFrame({"age": [21.0], "dose": [0.0]})).reasons()
    assert [each.partition(" (")[0] for each in reasons] == ["age = 21", "dose = 0"]


def test_a_search_of_several_classes_on_an_array():
    array, y = X[["age", "dose"]].to_numpy(), pd.qcut(Y, 3, ["low", "mid", "top"]).to_numpy(str)
    model = GridSearchCV(AdditiveClassifier(), {"pairs": [0]}, cv=2).fit(array, y)
    found = explain(model, array)
    scores = found.base + found.contributions.sum(axis=1)
    np.testing.assert_allclose(scores, model.decision_function(array), atol=1e-9)
    np.testing.assert_allclose(model_fit(model, array).probabilities(), model.predict_proba(array))
    frame = summary(model, array, y).to_frame()
    assert frame.loc[("x0", "top"), "description"].startswith("peaks")
    assert frame.loc[("x0", "low"), "description"].startswith("dips")
    assert not diagnose(model, array, y)


def test_the_first_class_may_be_the_positive_one():
    y = np.where(OF_CITY + 4 * NOISE > 0, "fine", "poor")
    model = TableModel("additive", positive="fine", settings={"pairs": 0}).fit(X, y)
    top = model.coefficients().iloc[0]
    assert (top["term"], top["class"], top["coefficient"] > 1) == ("city = Ayr", "fine", True)
    scores = explain(model, X).scores
    np.testing.assert_allclose(1 / (1 + np.exp(-scores)), model.predict_proba(X)[:, 0])


def test_diagnose_finds_only_what_the_model_lacks(table, paired):
    assert not diagnose(table, X, Y)
    assert not diagnose(paired, X, Y + JOINT)
    assert set(diagnose(table, X, Y).vif) == {"age", "dose"}
    missed = {each.kind: each for each in diagnose(table, X, Y + JOINT)}["non-linearity"]
    assert missed.message == "The residuals follow 'age' times 'dose'."
    assert "pairs" in missed.advice
    [outlier] = (each for each in diagnose(table, X, Y + 5 * (X.index == 7)) if each.rows)
    assert (outlier.kind, outlier.rows) == ("outliers", (7,))


def test_a_straight_line_is_referred_to_the_additive_model():
    numbers = X[["age", "dose"]]
    found = diagnose(LinearRegression().fit(numbers, Y), numbers, Y)
    assert "AdditiveRegressor" in {each.kind: each for each in found}["non-linearity"].advice


def test_drift_tells_of_values_past_the_end_of_a_curve(table):
    assert drift_notes(table, as_table(X)) == []
    [note] = drift_notes(table, as_table(X.assign(age=X["age"] + 10)))
    assert note.endswith("values are outside 20 to 70, past which its curve is flat.")
