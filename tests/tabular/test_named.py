"""Bounds, penalties, directions and pairs go by the columns' names, in the user's units."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear
from typer.testing import CliRunner

import separatrix as sx
from separatrix import TableModel
from separatrix.cli.main import app

N = 300
RANDOM = np.random.default_rng(0)
AGE, PAY, IS_PRO = RANDOM.normal(40, 10, N), RANDOM.normal(3000, 500, N), RANDOM.random(N) < 0.4
X = pd.DataFrame({"Age": AGE, "net pay": PAY, "plan": np.where(IS_PRO, "Pro", "Basic")})
Y = 0.3 * (AGE - 40) - 0.004 * (PAY - 3000) + 2 * IS_PRO + RANDOM.logistic(size=N)
LABELS = np.where(Y > 0, "b", "a")


def effects(model):
    return model.coefficients().set_index("term")["coefficient"]


def along(model, column, label=None):
    """Return the steps in the prediction as one column rises, for each of a few rows."""
    values = np.linspace(*(X[column].mean() + 4 * X[column].std() * np.array([-1, 1])), 60)
    rows = X.loc[np.arange(10).repeat(60)].assign(**{column: np.tile(values, 10)})
    if label is None:
        return np.diff(model.predict(rows).reshape(10, 60))
    return np.diff(model.predict_proba(rows)[:, list(model.classes_).index(label)].reshape(10, 60))


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y).to_csv("t.csv", index=False)
    return lambda *words: CliRunner().invoke(
        app, ["fit", "t.csv", "--target", "y", "--json", *words], catch_exceptions=False
    )


def test_bounds_agree_with_bounded_least_squares():
    bounds = {"age": (None, 0.1), "net_pay": (-0.001, 1), "plan = Pro": (3, None)}
    model = TableModel("ridge", settings={"bounds": bounds, "alpha": 0}, cv=2).fit(X, Y)
    limits = [-np.inf, -0.001, 3, -np.inf], [0.1, 1, np.inf, np.inf]
    expected = lsq_linear(np.c_[AGE, PAY, IS_PRO, np.ones(N)], Y, limits, "bvls").x
    np.testing.assert_allclose([*model.coef_, model.intercept_], expected, 1e-5)


@pytest.mark.parametrize("name", ["auto", "logit"])
@pytest.mark.parametrize(("positive", "ends"), [("b", (0.01, 0.05)), ("a", (-0.05, -0.01))])
def test_bounds_are_on_the_positive_class_s_effects(name, positive, ends):
    model = TableModel(name, positive=positive, settings={"bounds": {"Age": ends}}, cv=2)
    assert effects(model.fit(X, LABELS))["Age"] == pytest.approx(max(ends, key=abs))


def test_penalty_weights_spare_a_named_column():
    settings = {"alpha": 100.0, "penalty_weights": {"age": 0}}
    found = effects(TableModel("lasso", settings=settings, cv=2).fit(X, Y))
    assert found["Age"] == pytest.approx(np.polyfit(AGE, Y, 1)[0], 1e-5)
    assert not found.drop("Age").any()


def test_the_command_takes_both_as_json(fit):
    bounds = 'bounds={"Age": [null, 0.1], "plan = Pro": [3, None]}'
    done = fit("--model", "ridge", "--set", bounds, "--set", 'penalty_weights={"net pay": 1e12}')
    assert done.exit_code == 0, done.stderr
    found = effects(sx.load("t.model"))[["Age", "plan = Pro", "net pay"]]
    np.testing.assert_allclose(found, [0.1, 3, 0], atol=1e-6)


@pytest.mark.parametrize("name", ["ridge", "lasso", "additive", "auto"])
def test_directions_hold_against_the_data(name):
    model = TableModel(name, decreasing=["age", "net pay"], cv=2).fit(X, Y)
    assert along(model, "Age").max() < 1e-9
    assert along(model, "net pay").max() < 1e-9
    assert along(model, "net pay").sum(axis=1).max() < -3


@pytest.mark.parametrize("name", ["logistic", "additive"])
@pytest.mark.parametrize(
    ("positive", "word", "sign"), [("b", "increasing", 1), ("a", "decreasing", -1)]
)
def test_directions_are_the_positive_class_s(name, positive, word, sign):
    model = TableModel(name, positive=positive, cv=2, **{word: ["Age", "net pay"]}).fit(X, LABELS)
    assert (sign * along(model, "net pay", positive)).min() > -1e-9
    assert (sign * along(model, "Age", positive)).min() > -1e-9
    assert (sign * along(model, "Age", positive)).sum(axis=1).min() > 0.5


def test_a_named_pair_is_the_only_one(fit):
    done = fit("--model", "additive", "--pair", "age, Net_Pay")
    pairs = [each["columns"] for each in json.loads(done.stdout)["terms"] if each["kind"] == "pair"]
    assert pairs == [["Age", "net pay"]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--increasing", "plan"], "Only a number can be increasing"),
        (["--increasing", "y"], "Only a number can be increasing"),
        (["--increasing", "aeg"], "'aeg'"),
        (["--increasing", "age", "--decreasing", "Age"], "cannot be both"),
        (["--increasing", "age", "--model", "knn"], "cannot hold"),
        (["--pair", "age,height"], "'height'"),
        (["--pair", "age,y"], "'y'"),
        (["--pair", "age,Age"], "'Age'"),
        (["--pair", "age,plan", "--model", "ridge"], "no setting 'pairs'"),
        (["--set", 'bounds={"height": [0, 1]}'], "names 'height'"),
        (["--set", 'bounds={"plan = Gold": [0, 1]}'], "names 'plan = Gold'"),
        (["--set", 'bounds={"plan = Basic": [0, 1]}'], "names 'plan = Basic'"),
        (["--set", 'bounds={"age": 3}'], "a low and a high"),
        (["--set", 'bounds={"age": [2, 1]}'], "(?i)'age'"),
        (["--set", 'bounds={"age": [-2, -1]}', "--increasing", "age"], "(?i)'age'"),
        (["--set", 'penalty_weights={"age": -1}'], "penalty_weights"),
    ],
)
def test_mistakes_are_named(fit, words, message):
    done = fit(*words)
    assert done.exit_code == 1
    assert re.search(message, done.stderr), done.stderr
