import re

import pytest
from samples import as_text, churn_rows
from typer.testing import CliRunner

from separatrix.cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)])


def test_demo():
    result = run("demo:breast-cancer")
    assert result.exit_code == 0
    assert float(re.search(r"ROC AUC +(\S+)", result.stdout)[1]) > 0.97
    assert "worst texture" in result.stdout


def test_names_stay_text_and_dropped_columns_are_listed(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(as_text(churn_rows()).replace("Plan", "[/b]:smile:\x1b[31m"), "utf-8")
    result = run(path, "--target", "left", "--drop", "spend")
    assert "[/b]:smile: = Pro" in result.stdout
    assert "\x1b" not in result.stdout
    assert "Left out (dropped): Spend" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "--target", "y"], "Cannot read absent.csv"),
        (["absent.csv"], "--target"),
        (["book.xlsx", "--target", "y"], "not a CSV"),
        (["demo:iris"], "The demos are"),
        (["demo:breast-cancer", "--drop", "mean radious"], "Did you mean 'mean radius'"),
    ],
)
def test_an_error_is_one_line_and_a_failing_exit(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
