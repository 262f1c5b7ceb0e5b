"""On real worker processes."""

import io
import json
import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from samples import customers
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.datasets import load_iris, make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import separatrix as sx
from separatrix.cli.main import app

X, Y = make_classification(4000, 8, n_redundant=0, random_state=0)


@pytest.mark.parametrize("model", [sx.LogisticRegression(), sx.LinearSVC(), sx.Lasso(0.01)])
def test_a_filtered_and_shuffled_frame(client, model):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=Y, key=np.arange(len(Y)) % 7)
    rows = dd.from_pandas(frame, 5).query("x0 > -1").shuffle("key")
    frame, names = frame.query("x0 > -1"), list(frame)[:8]
    there, here = (clone(model).fit(each[names], each["y"]) for each in (rows, frame))
    np.testing.assert_allclose(there.coef_, here.coef_, atol=1e-4)
    assert there.feature_names_in_.tolist() == names
    assert there.score(rows[names], rows["y"]) == pytest.approx(
        here.score(frame[names], frame["y"])
    )
    predicted = there.predict(dd.from_pandas(frame[names], 3))
    np.testing.assert_allclose(predicted.compute(), here.predict(frame[names]), atol=1e-4)


def test_unknown_lengths_unlike_chunks_and_words(client):
    rows, words = da.from_array(X, (900, 3)), np.array(["no", "yes"])[Y]
    is_kept = X[:, 0] > 0
    there = sx.LogisticRegression().fit(rows[rows[:, 0] > 0], da.from_array(words[is_kept], 500))
    here = sx.LogisticRegression().fit(X[is_kept], words[is_kept])
    np.testing.assert_allclose(there.coef_, here.coef_, atol=1e-5)
    assert (there.predict(rows).compute() == here.predict(X)).all()


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client):
    class Killer(FitCallback):
        has_struck = False

        def on_fit_task_end(self, estimator, context):
            if not self.has_struck:
                self.has_struck = True
                os.kill(next(iter(before.values())), 9)

    client.wait_for_workers(2)
    rows, before = da.from_array(X, (500, -1)), client.run(os.getpid)
    calm = sx.LogisticRegression().fit(rows, Y)
    struck = sx.LogisticRegression().set_callbacks(Killer()).fit(rows, Y)
    assert struck.n_iter_ > 1
    assert (struck.coef_ == calm.coef_).all()
    client.wait_for_workers(2)
    assert client.run(os.getpid) != before


def test_a_bad_value_in_one_partition(client):
    bad = X.copy()
    bad[3210, 5] = np.nan
    with pytest.raises(ValueError, match=r"NaN in column 5 \(first in row 3210\)"):
        sx.Ridge().fit(da.from_array(bad, (500, -1)), Y)


@pytest.mark.parametrize(
    "model",
    [
        sx.SVC(),
        sx.KNeighborsClassifier(),
        sx.SGDClassifier(),
        sx.LinearSVR(),
        sx.LassoCV(),
        sx.RidgeCV(),
        sx.LogisticRegressionCV(),
        sx.GridSearchCV(sx.SVC(), {"C": [1, 2]}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_name_the_alternative(model):
    with pytest.raises(TypeError, match=r"Dask.*LinearSVC.*GridSearchCV"):
        model.fit(da.from_array(X), da.from_array(Y))


@pytest.mark.filterwarnings("ignore:The best value")
def test_a_search_spreads_over_the_workers(client):
    def process(model, X, y):
        return os.getpid()

    model, iris = make_pipeline(StandardScaler(), sx.SVC()), load_iris(return_X_y=True)
    grid, scoring = (
        {"svc__C": [0.1, 1, 10], "svc__gamma": [0.1, 1]},
        {"score": "f1_macro", "by": process},
    )
    there, here = (
        sx.GridSearchCV(model, grid, scoring=scoring, refit="score", n_jobs=jobs)
        .fit(*iris)
        .cv_results_
        for jobs in (None, 1)
    )
    np.testing.assert_allclose(there["mean_test_score"], here["mean_test_score"])
    assert os.getpid() in here["split0_test_by"]
    assert set(there["split0_test_by"]) <= set(client.run(os.getpid).values())


@pytest.mark.filterwarnings("ignore:The best value")
def test_a_search_of_a_linear_model_takes_a_dask_array(client):
    search = sx.GridSearchCV(
        sx.LogisticRegression(), {"C": [1e-3, 1]}, scoring="neg_log_loss", cv=2
    )
    there = clone(search).fit(da.from_array(X, (2000, -1)), da.from_array(Y, 2000)).cv_results_
    np.testing.assert_allclose(
        there["mean_test_score"], search.fit(X, Y).cv_results_["mean_test_score"], 1e-4
    )


def run(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    return done.stdout if done.exit_code == 0 else done.stderr


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """In files of unequal size, sorted by class, one of them empty."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("separatrix.io.readers.partitions._PIECE_CELLS", 12_000)
    monkeypatch.setattr("separatrix.tabular.at_scale._SAMPLE_ROWS", 2000)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(9000, 3)), columns=list("abc"))
    frame = frame.assign(plan=random.choice(list("xyz"), 9000), day=random.integers(99, size=9000))
    frame["sum"] = frame["a"] - frame["b"] + (frame["plan"] == "x") + random.logistic(size=9000)
    frame = frame.assign(late=np.where(frame["sum"] > 4, "yes", "no")).sort_values("late")
    Path("loans").mkdir()
    for k, (start, stop) in enumerate([(0, 5000), (0, 0), (5000, 8900), (8900, 9000)]):
        frame[start:stop].to_parquet(f"loans/{5 * k}.parquet", row_group_size=3000)
    return frame


@pytest.mark.parametrize(
    ("model", "target", "other"), [("logit", "late", "sum"), ("ols", "sum", "late")]
)
def test_the_command_fits_every_row(cluster, loans, model, target, other):
    fit = "fit", "loans/*.parquet", "--target", target, "--drop", other, "--model", model, "--json"
    there = json.loads(run(*fit, "--scheduler", cluster.scheduler_address, "--report", "r.html"))
    here = json.loads(run(*fit, "--out", "here.model"))
    assert there["rows"] == there["saved_rows"] == here["rows"] == 9000
    assert any("a sample" in note for note in there["notes"])
    metric = "roc_auc" if model == "logit" else "r2"
    assert there["test"][metric] == pytest.approx(here["test"][metric], abs=0.08)
    first, second = (sx.load(name) for name in ("loans.model", "here.model"))
    np.testing.assert_allclose(first.coef_, second.coef_, atol=1e-4)
    predict = "predict", "loans.model", "loans", "--keep", "day", "--reasons", 1
    written = run(*predict, "--scheduler", cluster.scheduler_address), run(*predict)
    there, here = (pd.read_csv(io.StringIO(each)) for each in written)
    pd.testing.assert_frame_equal(there, here, rtol=1e-10)
    assert there["day"].tolist() == loans["day"].tolist()


@pytest.mark.parametrize(
    "options",
    [
        ["--time", "day", "--class-weight", "balanced"],
        ["--group", "day", "--model", "linear-svm"],
        ["--weights", "day", "--test", "loans/10.parquet"],
    ],
)
def test_the_commands_options_work_on_a_cluster(cluster, loans, options):
    fit = "fit", "loans", "--target", "late", "--drop", "sum", "--json"
    found = json.loads(run(*fit, "--scheduler", cluster.scheduler_address, *options))
    assert found["test"]["roc_auc"] > 0.75


def test_the_command_names_the_file_and_row_of_a_bad_cell(cluster, loans):
    bad = loans[:50].astype({"a": str})
    bad.iloc[41, 0] = "twelve"
    bad.to_parquet("loans/7.parquet")
    for options in ([], ["--scheduler", cluster.scheduler_address]):
        message = run("fit", "loans", "--target", "late", *options)
        assert "'twelve' in row 42 of 7.parquet" in message


def test_several_files_are_one_table(tmp_path):
    frame = customers()[0]
    for year, part in enumerate([frame[:100], frame[100:].iloc[:, ::-1]]):
        (tmp_path / f"year={year}").mkdir()
        part.to_csv(tmp_path / f"year={year}/part.csv", index=False)
    frame.to_csv(tmp_path / "whole.csv", index=False)
    found = sx.read_table(f"{tmp_path}/*/part.csv")
    assert found.pop("year").tolist() == [0] * 100 + [1] * (len(frame) - 100)
    pd.testing.assert_frame_equal(found, sx.read_table(tmp_path / "whole.csv"))
    frame.iloc[:, 1:].to_csv(tmp_path / "year=1/part.csv", index=False)
    with pytest.raises(ValueError, match="does not"):
        sx.read_table(f"{tmp_path}/*/part.csv")


@pytest.mark.filterwarnings("ignore:The best value")
def test_a_shuffle_in_this_process_keeps_rows_with_their_labels():
    frame = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(y=np.array(["no", "yes"])[Y], key=np.arange(len(Y)) % 37)
    )
    rows, names = dd.from_pandas(frame, 4).set_index("key"), list(frame)[:8]
    model = sx.LogisticRegression().fit(rows[names], rows["y"], np.ones(len(Y)))
    np.testing.assert_allclose(model.coef_, sx.LogisticRegression().fit(X, Y).coef_, atol=1e-4)
    search = sx.GridSearchCV(model, {"C": [1, 2]}, cv=2).fit(rows[names], rows["y"])
    assert search.best_score_ == pytest.approx(model.score(frame[names], frame["y"]), abs=0.02)


def test_partitions_go_by_their_columns_names_and_their_own_cuts():
    frame, y = pd.DataFrame(X).add_prefix("x"), pd.Series(1.0 * Y)
    mixed = dd.from_map(
        lambda k: frame.iloc[2000 * k : 2000 * k + 2000, :: 1 - 2 * k],
        [0, 1],
        enforce_metadata=False,
    )
    expected = sx.Ridge().fit(frame, y)
    for rows, targets in [
        (mixed, y),
        (dd.from_pandas(frame, 4), dd.from_pandas(y, chunksize=1100)),
    ]:
        np.testing.assert_allclose(sx.Ridge().fit(rows, targets).coef_, expected.coef_)
    np.testing.assert_allclose(expected.predict(mixed).compute(), expected.predict(frame))


@pytest.mark.parametrize("options", [["--drop", "who"], ["--group", "who"]])
def test_copies_do_not_inflate_a_clusters_test(cluster, tmp_path, options):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(200, 100))).add_prefix("x")
    noise["y"] = random.integers(2, size=200)
    (tmp_path / "_temporary").mkdir()
    for k, name in enumerate(["a", "b", "_temporary/c"]):
        noise.assign(who=np.arange(200) + 200 * k).to_parquet(tmp_path / f"{name}.parquet")
    fit = "fit", tmp_path, "--target", "y", "--set", "C=100", "--json", "--out", tmp_path / "m"
    options = "--model", "logistic", "--scheduler", cluster.scheduler_address, *options
    found = json.loads(run(*fit, *options))
    assert found["rows"] == 400
    assert found["test"]["accuracy"] < 0.75


def test_few_groups_and_dates_that_one_file_leaves_in_doubt(cluster, tmp_path):
    for k in range(5):
        days = [f"{1 + j % (12 + 4 * k):02}/01/2020" for j in range(100)]
        part = pd.DataFrame({"x": X[:100, k], "day": days, "shop": k, "y": Y[:100]})
        part.to_parquet(tmp_path / f"{k}.parquet")
    fit = "fit", tmp_path, "--target", "y", "--group", "shop", "--model", "logit", "--json"
    for seed in range(3):
        found = run(
            *fit, "--seed", seed, "--out", tmp_path / "m", "--scheduler", cluster.scheduler_address
        )
        assert '"test_rows": 100' in found
