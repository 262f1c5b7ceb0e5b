"""The command fits counts on a cluster, and refuses the models that need one memory."""

import numpy as np
import pytest
from policies import policies
from typer.testing import CliRunner

import separatrix as sx
from separatrix.cli.main import app

FRAME, CLAIMS, *_ = policies(12_000)


@pytest.fixture
def fit(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("separatrix.tabular.at_scale._SAMPLE_ROWS", 2000)

    def run(options, claims=CLAIMS):
        FRAME.assign(claims=claims).to_parquet("claims.parquet", row_group_size=5000)
        command = f"fit claims.parquet --target claims --scheduler {cluster.scheduler_address}"
        return CliRunner().invoke(app, f"{command} {options}".split(), catch_exceptions=False)

    return run


def test_an_exposure(fit):
    assert "on a sample" in fit("--exposure years --set alpha=0").stdout
    here = sx.TableModel(exposure="years", settings={"alpha": 0}, cv=2).fit(FRAME, CLAIMS)
    np.testing.assert_allclose(sx.load("claims.model").predict(FRAME), here.predict(FRAME), 1e-4)
    assert "in row 11001" in fit("--model poisson", CLAIMS.mask(FRAME.index == 11_000, -1)).stderr


def test_counts_are_told_from_classes_by_all_the_rows(fit):
    assert "read as counts" in fit("--model ridge").stdout


@pytest.mark.parametrize("name", ["huber", "quantile"])
def test_refusals(fit, name):
    assert f"Model '{name}' needs all of its rows" in fit(f"--model {name}").stderr
