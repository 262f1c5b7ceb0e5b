"""The command on counts, amounts and quantiles."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from policies import policies
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from typer.testing import CliRunner

import separatrix as sx
from separatrix.cli.main import app

FRAME, CLAIMS, _, PRICE = policies()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(claims=CLAIMS).to_csv("claims.csv", index=False)
    FRAME.assign(price=PRICE).to_csv("prices.csv", index=False)


def run(command, fails=False):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == fails, result.output
    return result.stderr if fails else result.stdout


def test_claims_from_the_file_to_the_report():
    printed = run("fit claims.csv --target claims --exposure years --report r.html")
    for part in ("poisson", "rate ratio", "area = city (against town)", "claims per years"):
        assert part in printed
    assert "log(years)" not in printed
    assert printed.startswith(run("show claims.model"))
    page = Path("r.html").read_text("utf-8")
    for part in ("Rate ratio", "Constant rate", "Calibration, by tenths", "Pearson", "true total"):
        assert part in page
    assert 'class="name">log(years)' not in page
    written = pd.read_csv(io.StringIO(run("predict claims.model claims.csv --reasons 1")))
    scores = json.loads(run("evaluate claims.model claims.csv --json"))
    flat = FRAME["years"] * CLAIMS.sum() / FRAME["years"].sum()
    for side, predicted in (("test", written["prediction"]), ("baseline", flat)):
        assert scores[side]["deviance"] == pytest.approx(mean_poisson_deviance(CLAIMS, predicted))


def test_no_penalty_gives_the_p_values_of_statsmodels():
    found = json.loads(run("fit claims.csv --target claims --exposure years --set alpha=0 --json"))
    flags = pd.get_dummies(FRAME["area"], "area", " = ", dtype=float).drop(columns="area = town")
    design = sm.add_constant(flags.assign(age=FRAME["age"]))
    oracle = sm.GLM(CLAIMS, design, sm.families.Poisson(), exposure=FRAME["years"]).fit(tol=1e-12)
    expected = oracle.pvalues.rename({"const": "intercept"}).to_dict()
    assert found["p_values"] == pytest.approx(expected, rel=1e-3)


def test_a_quantile_is_scored_as_one():
    printed = run("fit prices.csv --target price --quantile 0.9 --report r.html")
    assert "the 0.9 quantile of price" in printed
    assert "R²" not in printed
    assert "The aim is 90%" in Path("r.html").read_text("utf-8")
    scores = json.loads(run("evaluate prices.model prices.csv --json"))
    flat = np.full(len(PRICE), np.quantile(PRICE, 0.9))
    assert scores["baseline"]["pinball"] == pytest.approx(mean_pinball_loss(PRICE, flat, alpha=0.9))
    assert scores["test"]["coverage"] == pytest.approx(0.9, abs=0.02)


def test_a_target_out_of_range_is_named_by_its_line_in_the_file():
    rows = FRAME.assign(price=PRICE.mask(FRAME.index == 1).mask(FRAME.index == 7, 0))
    rows.to_csv("bad.csv", index=False)
    run("fit prices.csv --target price --model gamma --set alpha=0.01")
    for command in ("fit bad.csv --target price --model gamma", "evaluate prices.model bad.csv"):
        assert "'price' has '0.0' in row 8 (line 9)" in run(command, fails=True)


def test_an_estimator_saved_from_python_is_shown_and_scored_as_its_family():
    X = FRAME[["age"]].assign(log_years=np.log(FRAME["years"]))
    model = sx.PoissonRegressor(offset="log_years").fit(X, CLAIMS)
    sx.save(model, "bare.model")
    X.assign(claims=CLAIMS).to_csv("bare.csv", index=False)
    assert "rate ratio" in run("show bare.model")
    scores = json.loads(run("evaluate bare.model bare.csv --target claims --json"))
    flat = FRAME["years"] * CLAIMS.sum() / FRAME["years"].sum()
    assert scores["baseline"]["deviance"] == pytest.approx(mean_poisson_deviance(CLAIMS, flat))
    assert "Rate ratio" in sx.report(model, X, CLAIMS)


def test_an_overshoot_is_warned_of():
    assert "Warning" not in run("fit prices.csv --target price --model gamma --set alpha=0.01")
    rows = FRAME.assign(price=PRICE, age=FRAME["age"].mask(FRAME.index == 3, -300))
    rows.to_csv("odd.csv", index=False)
    assert "Warning: On 1 of the test rows" in run("evaluate prices.model odd.csv")
