"""The command describes additive models, and runs the additive estimators that Python saved."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance
from typer.testing import CliRunner

import separatrix as sx
from separatrix.cli.main import app

N = 400
random = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": np.where(random.random(N) < 0.1, np.nan, random.integers(20, 71, N)),
        "city": random.choice(np.array(["Ayr", "[b]Bath", "007", None]), N),
        "member": random.random(N) < 0.4,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, N), "D"),
        "years": random.uniform(0.5, 2, N).round(2),
    }
)
SCORE = np.cos(X["age"].fillna(20) / 7) + (X["city"] == "[b]Bath") + 0.5 * X["member"]
SCORE += (X["day"].dt.day_of_week > 4) * 0.5
VISITS = random.poisson(5 * X["years"] * np.exp(SCORE))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(visits=VISITS, busy=SCORE > 1).to_csv("rows.csv", index=False)


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_fit_and_show_describe_terms_by_rate_ratios():
    output = run("fit rows.csv --target visits --drop busy --model additive --exposure years")
    terms = output[output.index("Main terms") : output.index("Saved")]
    assert terms.strip() in run("show rows.model")
    assert "with a log link" in output
    assert "is highest for [b]Bath (\N{MULTIPLICATION SIGN}2" in terms
    assert "multiply expected visits per years" in terms
    assert "age at" not in terms
    found = json.loads(run("show rows.model --json"))
    member = next(each for each in found["terms"] if each["term"] == "member")
    assert float(member["description"].split()[1][1:]) == pytest.approx(np.exp(0.5), rel=0.1)
    for each in found["coefficients"]:
        assert each["rate_ratio"] == pytest.approx(np.exp(each["coefficient"]))


def test_a_saved_regressor_reads_gaps_categories_and_dates():
    model = sx.AdditiveRegressor(exposure="years", pairs=0).fit(X, VISITS)
    sx.save(model, "m.model")
    found = pd.read_csv(io.StringIO(run("predict m.model rows.csv --reasons 5")))
    np.testing.assert_allclose(found["prediction"], model.predict(X))
    gap = found.filter(like="reason").loc[X["age"].isna().idxmax()]
    assert gap.str.startswith("age = (empty) (").any()
    scores = json.loads(run("evaluate m.model rows.csv --target visits --json"))
    one_rate = X["years"] * VISITS.sum() / X["years"].sum()
    for name, means in (("test", model.predict(X)), ("baseline", one_rate)):
        assert scores[name]["deviance"] == pytest.approx(mean_poisson_deviance(VISITS, means))
    assert "multiply expected y per years" in run("show m.model")


def test_a_saved_classifier_with_no_names_goes_by_position():
    rows = X[["age", "city", "years"]]
    model = sx.AdditiveClassifier(pairs=0).fit(rows.to_numpy(), SCORE > 1)
    sx.save(model, "m.model")
    rows.to_csv("some.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict m.model some.csv")))
    np.testing.assert_allclose(found.iloc[:, 1:], model.predict_proba(rows.to_numpy()))
    assert "is highest for [b]Bath" in run("show m.model")
