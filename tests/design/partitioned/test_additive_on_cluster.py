"""An additive model is planned on a sample, and a cluster carries that plan out on every row."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import separatrix as sx
from separatrix.cli.main import app
from separatrix.design.cluster import Partitions
from separatrix.io.frames import as_table
from separatrix.tabular import at_scale
from separatrix.tabular.cells import TableCells

N = 4000
RANDOM = np.random.default_rng(0)
A, B, YEARS = RANDOM.uniform(-2, 2, N), RANDOM.normal(size=N), RANDOM.uniform(0.5, 2, N)
FRAME = pd.DataFrame({"a": A, "b": B, "plan": RANDOM.choice(list("xyz"), N)})
SCORE = 2 * np.cos(2 * A) + np.tanh(2 * B) + (FRAME["plan"] == "x").to_numpy()
FRAME.loc[::50, "b"] = np.nan
NOISY, IS_GLAD = SCORE + RANDOM.logistic(size=N), RANDOM.random(N) < 0.5
NOTES = [
    " ".join([*RANDOM.choice(list("abcdefghijkl"), 5) + "ed", word])
    for word in np.where(IS_GLAD, "glad", "sad")
]
CASES = {
    "two classes": ({"y": np.where(NOISY > 1, "late", "on time")}, ""),
    "three classes": (
        {"y": np.array(list("pqr"))[np.digitize(NOISY, [-1, 1])]},
        "--model additive",
    ),
    "numbers": ({"y": NOISY + A * B}, "--pair a,b --test t.parquet"),
    "prices": ({"y": np.exp(SCORE) * RANDOM.gamma(9, size=N)}, "--test t.parquet"),
    "exposure": (
        {"y": RANDOM.poisson(YEARS * np.exp(SCORE)), "years": YEARS},
        "--exposure years --test t.parquet",
    ),
    "quantile": ({"y": NOISY}, "--quantile 0.9 --test t.parquet"),
    "text": ({"y": NOISY + 2 * IS_GLAD, "note": NOTES}, "--model additive --test t.parquet"),
    "monotone": ({"y": NOISY > 1}, "--model additive --increasing b --test t.parquet"),
}


@pytest.fixture
def fit(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(at_scale, "_SAMPLE_ROWS", 1000)
    monkeypatch.setattr("separatrix.io.readers.partitions._PIECE_CELLS", 12_000)

    def run(frame, options):
        frame.to_parquet("all.parquet", row_group_size=2500)
        frame[::10].to_parquet("t.parquet")
        words = (
            f"fit all.parquet --target y --json --scheduler {cluster.scheduler_address} {options}"
        )
        return CliRunner().invoke(app, words.split(), catch_exceptions=False)

    return run


@pytest.mark.parametrize("case", CASES)
def test_the_cluster_agrees_with_the_same_plan_in_memory(fit, monkeypatch, case):
    columns, options = CASES[case]
    frame, calls, passes = FRAME.assign(**columns), [], []
    fit_batches, total = at_scale.fit_batches, Partitions.total
    monkeypatch.setattr(Partitions, "total", lambda *own: passes.append(len(calls)) or total(*own))
    monkeypatch.setattr(
        at_scale, "fit_batches", lambda *own: calls.append(own) or fit_batches(*own)
    )
    done = fit(frame, options)
    assert done.exit_code == 0, done.stderr
    found, there = json.loads(done.stdout), sx.load("all.model")
    assert (found["model"], found["saved_rows"]) == ("additive", N)
    assert any("a sample" in note for note in found["notes"])
    assert there.estimator_.certificate_.converged
    assert np.bincount(passes).max() <= (80 if case == "monotone" else 30)

    estimator, plan, *_ = calls[-1]
    here, y = copy.copy(there), frame["y"].to_numpy()
    here.estimator_ = copy.copy(there.estimator_)
    if there.n_classes_:
        y = pd.Index(there.classes_).get_indexer(y)
    rows = plan.prior.layout.read(TableCells(as_table(frame)), np.arange(N))
    estimator.carry_out(plan, here.estimator_, (rows, 1.0 * y, np.ones(N)))
    predict = "predict_proba" if there.n_classes_ else "predict"
    ours, theirs = (getattr(each, predict)(frame) for each in (there, here))
    np.testing.assert_allclose(ours, theirs, atol=2e-3 * theirs.std())
    np.testing.assert_allclose(there.estimator_.limits_, here.estimator_.limits_, atol=1e-3)
    np.testing.assert_allclose(there.means_, there.features(frame).mean(axis=0), atol=1e-9)
    if case == "quantile":
        assert np.mean(ours >= y) == pytest.approx(0.9, abs=0.02)
    if case == "monotone":
        line = pd.DataFrame({"a": 0.0, "b": np.linspace(-5, 5, 200), "plan": "x"})
        assert (np.diff(there.predict_proba(line)[:, 1]) >= -1e-12).all()


def test_the_saved_model_knows_a_class_that_only_the_latest_rows_have(fit):
    frame = FRAME.assign(day=np.arange(N) // 8, y=np.where(NOISY > 1, "p", "q"))
    frame.loc[N - 300 :, "y"] = "r"
    assert fit(frame, "--time day --model additive --set pairs=0").exit_code == 0
    assert (sx.load("all.model").predict(frame[-200:]) == "r").all()
