import csv
import io
import json
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from pyarrow import parquet
from samples import as_text, change, churn_rows
from typer.testing import CliRunner

import separatrix as sx
from separatrix.cli.main import app
from separatrix.io.readers import decoding

ROWS = churn_rows()
CSV = as_text(ROWS)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("churn.csv").write_text(CSV, "utf-8")


def run(command, *more, text=None, fails=False):
    result = CliRunner().invoke(app, [*command.split(), *more], text, catch_exceptions=False)
    assert result.exit_code == fails, result.output
    return result


def fit(text, options="--target left"):
    return json.loads(run(f"fit - --json --out m.model {options}", text=text).stdout)


def predict(text, options=""):
    return pd.read_csv(
        io.StringIO(run(f"predict m.model - {options}", text=text).stdout), dtype={0: str}
    )


def test_demo():
    output = run("fit demo:breast-cancer").stdout
    assert float(re.search(r"ROC AUC +(\S+)", output)[1]) > 0.97
    for part in ("malignant is positive", "(chosen)", "95% interval", "True class", "worst "):
        assert part in output
    assert output.startswith(run("show breast-cancer.model").stdout)


def test_json_and_the_saved_model():
    found = fit(CSV + "c,1234,Pro,\n")
    assert (found["rows"], found["task"], found["saved_rows"]) == (401, "classification", 400)
    assert found["training_rows"] + found["test_rows"] == 400
    assert found["intervals"]["roc_auc"][0] < found["test"]["roc_auc"] > 0.75
    assert found["test"]["accuracy"] == np.trace(found["confusion"]) / found["test_rows"]
    assert "1, the first in row 401 (line 402)" in found["notes"][0]
    spend = [float(row[1]) for row in ROWS[1:] if row[1].strip()]
    assert sx.load("m.model").encoders_[0].mean == pytest.approx(np.mean(spend))  # of all rows
    assert fit(CSV, "--target spend")["test"].keys() == {"r2", "rmse", "mae"}


def test_the_test_rows_play_no_part_in_the_choice():
    Path("test.csv").write_text(as_text(change(ROWS, 3, {"Yes": "no.", "No": "yes."}.get)), "utf-8")
    honest, flipped = (fit(CSV, f"--target left --test {name}.csv") for name in ("churn", "test"))
    assert "400 of 400 test rows repeat a training row." in honest["notes"]
    assert honest["comparison"] == flipped["comparison"]
    assert honest["test"]["accuracy"] == pytest.approx(1 - flipped["test"]["accuracy"])
    assert json.loads(run("evaluate m.model churn.csv --json").stdout)["test"] == honest["test"]


def test_neither_a_row_number_nor_repeated_rows_leak_the_target():
    random = np.random.default_rng(0)
    noise = [[*random.normal(size=150).round(3), label] for label in "ab" for _ in range(100)]
    rows = [[number, *row] for number, row in enumerate(row for row in noise for _ in range(4))]
    header = ["n", *(f"x{j}" for j in range(150)), "Left"]
    found = fit(as_text([header, *rows]), "--target left --model logistic")
    assert found["test"]["roc_auc"] < 0.7


def test_options_reach_the_model():
    options = "--model logistic --set C=10 --cost 5 --positive no --class-weight Yes=2 --metric F1"
    found = fit(CSV, f"--target left {options} --drop plan --seed 3 --group id")
    assert (found["settings"], found["positive"], found["metric"]) == ({"C": 10}, "No", "f1")
    assert found["threshold"] < 0.5
    assert [each["detail"] for each in found["columns"]][::2] == ["the groups", "dropped"]


def test_predictions_come_a_row_for_each_row_and_in_batches(monkeypatch):
    fit(CSV)
    monkeypatch.setattr(decoding, "BLOCK", 900)
    shuffled = [[row[2].upper(), "extra", row[0], row[1]] for row in ROWS]
    found = predict(as_text(shuffled, delimiter=";"), "--keep ID")
    assert list(found) == ["id", "prediction", "probability_No", "probability_Yes"]
    assert found["id"].tolist() == [row[0] for row in ROWS[1:]]
    model, frame = sx.load("m.model"), sx.read_table("churn.csv")
    np.testing.assert_allclose(found.iloc[:, 2:], model.predict_proba(frame))
    assert found["prediction"].tolist() == model.predict(frame).tolist()
    wary = predict(CSV, "--threshold 0.2")
    assert ((wary["prediction"] == "Yes") == (wary["probability_Yes"] >= 0.2)).all()
    result = run("predict m.model -", text="Spend,Plan\n5,Gold\n")
    assert "new or rare levels: 'Gold'" in result.stderr


def test_predicting_takes_no_more_memory_for_more_rows(monkeypatch):
    fit(CSV)
    monkeypatch.setattr(decoding, "BLOCK", 40_000)
    peaks = []
    for copies in (200, 800):
        Path("many.csv").write_text(CSV + as_text(ROWS[1:]) * copies, "utf-8")
        tracemalloc.start()
        run("predict m.model many.csv --out p.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_file_with_no_header_may_come_without_its_target():
    rows = [[row[3], *row[:3]] for row in ROWS[1:]]
    assert fit(as_text(rows), "--target 1")["rows"] == 400
    pd.testing.assert_frame_equal(predict(as_text(rows[:1])), predict(as_text([rows[0][1:]])))
    pd.testing.assert_frame_equal(predict(as_text(rows[:1])), predict(as_text([[*rows[0], ""]])))
    assert "to spare" in run("predict m.model -", text="c1,5,Pro,\n", fails=True).stderr


def test_messages_in_one_column():
    texts = [
        ("spam", f"Win cash, now! Call {k}") if k % 3 else ("ham", f'"See you at {k}')
        for k in range(90)
    ]
    assert fit("".join(f"{a}\t{b}\n" for a, b in texts), "--target 1")["test"]["accuracy"] == 1
    assert predict("Win cash, call now\nSee you\n")["prediction"].tolist() == ["spam", "ham"]


def test_libsvm_needs_no_target_and_keeps_its_labels():
    lines = "".join(
        f"{'+1' if k % 7 > 2 else '-1'} 1:{k % 7} {2 + k}:1 900000:1\n" for k in range(90)
    )
    assert fit(lines, "")["classes"] == ["-1", "+1"]
    assert predict("1:6 900000:1 950000:3\n+1 900000:1\n")["prediction"].tolist() == ["+1", "-1"]


def test_an_estimator_saved_from_python_works_too():
    frame = sx.read_table("churn.csv").dropna()
    sx.save(model := sx.LinearSVC().fit(frame[["Spend"]], frame["Left"]), "m.model")
    assert (
        predict(frame.to_csv())["prediction"].tolist() == model.predict(frame[["Spend"]]).tolist()
    )
    found = json.loads(run("evaluate m.model - --target left --json", text=frame.to_csv()).stdout)
    assert found["test"]["accuracy"] == pytest.approx(model.score(frame[["Spend"]], frame["Left"]))
    assert "LinearSVC" in run("show m.model").stdout
    run("export m.model --out m.onnx")
    run("export m.model --out m.onnx")  # its own file may be replaced
    assert "row 8 (line 9)" in run("predict m.model churn.csv", fails=True).stderr


def test_names_and_labels_stay_text():
    text = (
        CSV.replace("Plan", "[/b]:smile:\x1b[31m").replace("Yes", "=1+1").replace("\nc1,", "\n@A1,")
    )
    output = run("fit - --target left --out m.model", text=text).stdout
    assert "[/b]:smile: = Pro" in output
    assert "\x1b" not in output
    output = run(
        "predict m.model - --keep id --keep spend", text=text.replace(", ,", ",-5,")
    ).stdout
    cells = {cell for row in csv.reader(io.StringIO(output)) for cell in row}
    assert {"'=1+1", "'@A1", "-5"} < cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_no_file_is_lost():
    fit(CSV)
    Path("notes.txt").write_text("mine")
    for command in ("fit churn.csv --target left", "predict m.model churn.csv", "export m.model"):
        assert "--force" in run(f"{command} --out notes.txt", fails=True).stderr
    run("fit churn.csv --target left --out churn.csv --force", fails=True)
    for _ in range(2):
        run("predict m.model churn.csv --out p.csv --keep id")
        run("export m.model --out m.sql")
    run("predict m.model churn.csv --out p.csv", fails=True)  # its ids would be lost
    before = Path("p.csv").read_bytes()
    run("predict m.model - --keep id --out p.csv", text=CSV + "c,lots,Pro,No\n", fails=True)
    assert (Path("p.csv").read_bytes(), Path("notes.txt").read_text()) == (before, "mine")
    assert Path("churn.csv").read_text("utf-8") == CSV


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("fit absent.csv --target y", None, "Cannot read absent.csv"),
        ("fit churn.csv", None, "--target. The columns are 'id'"),
        ("fit churn.csv --target Lefts", None, "Did you mean 'Left'"),
        ("fit - --target Left", as_text(ROWS[1:]), "seems to have no header"),
        ("fit - --target Left", CSV.replace("Plan", "Left"), "2 columns are named"),
        ("fit - --target Left", CSV + "c,about 9,Pro,No\n", "'about 9' in row 401 (line 402)"),
        ("fit - --target Left", as_text([[row[0], row[3]] for row in ROWS]), "No column is left"),
        ("fit - --target y", "x,y\n1,a\n2,b\n", "too few rows"),
        ("fit churn.csv --target left --model forest", None, "'forest'"),
        ("fit churn.csv --target left --set C", None, "NAME=VALUE"),
        ("fit churn.csv --target left --out no/m.model", None, "no folder"),
        ("fit churn.csv --target left --group id --time spend", None, "not both"),
        ("fit demo:iris", None, "The demo is"),
        ("predict churn.csv churn.csv", None, "not a separatrix model"),
        ("show absent.model", None, "No such file"),
    ],
)
def test_an_error_is_one_line_and_a_failing_exit(command, text, message):
    result = run(command, text=text, fails=True)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert message in result.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, separatrix.cli.main; print({'numpy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_reasons():
    fit(CSV.replace("Plan", "=Plan"))
    found = predict("=Plan,Spend\nPro,1800\nPlus,9000\n", "--reasons 2")
    assert list(found)[-2:] == ["reason_1", "reason_2"]
    assert [cell.split(" (+")[0] for cell in found["reason_1"]] == ["'=Plan = Pro", "Spend = 9000"]


def test_an_unpenalised_fit_leaves_out_a_total_and_gives_p_values():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 99, (200, 2)), columns=["up", "down"])
    frame["total"] = frame["up"] + frame["down"]
    frame["price"] = 3 * frame["up"] + 20 * random.normal(size=200)
    found = fit(frame.to_csv(index=False), "--target price --model ols")
    assert found["columns"][2]["detail"] == "it follows exactly from 'up', 'down'"
    oracle = sm.OLS(frame["price"], sm.add_constant(frame[["up", "down"]])).fit().pvalues
    for name in ("up", "down"):
        assert found["p_values"][name] == pytest.approx(oracle[name], rel=1e-6)
    assert "p-value" in run("show m.model").stdout


def test_separation_is_noted_once_and_in_the_user_s_names():
    rows = ROWS + [[f"g{k}", str(500 + k), "Gold", "Yes"] for k in range(30)]
    found = fit(as_text(rows), "--target left --model logit")
    (note,) = [each for each in found["notes"] if "without error" in each]
    assert "from 'Plan = Gold', so" in note
    assert "Plan = Gold" not in found["p_values"]


def test_the_cost_of_the_test_rows_agrees_with_their_confusion():
    found = fit(CSV, "--target left --cost 5")
    (_, false_alarms), (misses, _) = found["confusion"]
    cost = found["cost"]
    assert cost["at_threshold"] == pytest.approx((false_alarms + 5 * misses) / found["test_rows"])
    assert cost["at_threshold"] < cost["at_half"]


def test_a_report_does_not_call_repeated_rows_unseen():
    run("fit churn.csv --target left --test churn.csv --report r.html")
    assert "400 of which repeat a training row" in Path("r.html").read_text("utf-8")


def test_predict_answers_every_row_that_could_be_data():
    fit(CSV)
    rows = "Name,Spend,Plan\n" + "a,1000.5,Pro\n" * 6
    for last, count in {"Total,9,Pro": 7, "Mary Ann Lee,,": 7, "Total,6003,": 6}.items():
        assert len(predict(rows + last)) == count


def test_kept_cells_of_parquet_come_back_exactly():
    fit(CSV)
    cells = {
        "key": ["1234567890123456789", "7"],
        "sum": ["12345678901234567.10", "0.00"],
        "at": ["2024-03-01 10:00:00.250+0100", "2024-07-01 00:00:00+0200"],
        "text": [" a ", "b"],
    }
    types = [
        pa.decimal128(38, 0),
        pa.decimal128(20, 2),
        pa.timestamp("ms", "Europe/Rome"),
        pa.utf8(),
    ]
    columns = {k: pa.array(v).cast(kind) for (k, v), kind in zip(cells.items(), types, strict=True)}
    others = {"Spend": [1, 2], "Plan": ["Pro"] * 2, "photo": [b"\xff", b"\xfe"]}
    parquet.write_table(pa.table(columns | others), "new.parquet")
    output = run("predict m.model new.parquet", *(f"--keep={name}" for name in cells)).stdout
    assert pd.read_csv(io.StringIO(output), dtype=str)[list(cells)].to_dict("list") == cells


def test_a_short_legacy_file_is_read_in_the_training_file_s_encoding():
    places = ["Łódź", "Gdańsk", "Poznań", "Białystok", "Częstochowa"]
    text = "place,y\n" + "".join(f"{places[k % 5]},{k % 5 * 50 + k / 99}\n" for k in range(99))
    fit(text.encode("cp1250"), "--target y")
    found = predict("place,n\nGdańsk,1\n".encode("cp1250"))
    assert float(found["prediction"][0]) == pytest.approx(50, abs=2)
