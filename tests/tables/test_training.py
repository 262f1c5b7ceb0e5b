import csv
import gzip
import math
import re

import numpy as np
import pytest
from samples import as_text, change, churn_rows

from separatrix.tables.features import LeftOut, Number
from separatrix.tables.numerals import parse
from separatrix.tables.sources import open_source
from separatrix.tables.table import TableError
from separatrix.tables.training import train

ROWS = churn_rows()
TEXT = as_text(ROWS)


@pytest.fixture
def fit(tmp_path):
    def fit(content, target="Left", name="table.csv", decimal=None):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return train(*open_source(str(path), target), [], decimal, 0)

    return fit


def grouped(cell):
    return f"{float(cell):,.2f}" if cell.strip() else cell


SAME = {
    "semicolons": as_text(ROWS, delimiter=";"),
    "tabs": as_text(ROWS, delimiter="\t"),
    "quotes": as_text(ROWS, quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "old line ends": TEXT.replace("\n", "\r"),
    "spaces": TEXT.replace(",", " , "),
    "titles": "Left, or stayed?\nExported,today,,\n\n" + TEXT,
    "empty rows": TEXT.replace("\nc9,", "\n\n  \n,,,\nc9,") + ",,,\n\n",
    "empty column": TEXT.replace("\n", ",\n"),
    "totals": TEXT + "Total,123456,,\n",
    "capital header": TEXT.replace("Left", "LEFT"),
    "letter case": as_text(
        change(change(ROWS, 2, str.upper, slice(5, 9)), 3, str.lower, slice(1, 20))
    ),
    "decomposed accent": TEXT.replace("á", "a\u0301", 3),
    "thousands": as_text(change(ROWS, 1, grouped)),
    "currency": as_text(change(ROWS, 1, lambda cell: "$" + cell if cell.strip() else "n/a")),
    "decimal comma": as_text(
        change(ROWS, 1, lambda c: grouped(c).translate(str.maketrans(".,", ",."))), delimiter=";"
    ),
    **{encoding: TEXT.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("saved", SAME)
def test_a_file_saved_another_way_gives_the_same_model(fit, saved):
    clean, found = fit(TEXT), fit(SAME[saved])
    assert found.largest_coefficients(9) == clean.largest_coefficients(9)
    assert found.scores == clean.scores


def test_gzip(fit):
    assert fit(gzip.compress(TEXT.encode()), name="table.csv.GZ").scores == fit(TEXT).scores


def test_columns_are_typed_and_the_planted_effects_found(fit):
    outcome = fit(TEXT)
    assert outcome.columns[0] == LeftOut("id", "mostly unique text")
    assert isinstance(outcome.columns[1], Number)
    assert [entry[:2] for entry in outcome.largest_coefficients(2)] == [
        ("Spend", "Yes"),
        ("Plan = Pro", "Yes"),
    ]
    assert outcome.scores["roc_auc"] > 0.75
    assert outcome.training_rows + outcome.test_rows == outcome.rows == 400


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,Left\n", "no rows"),
        (bytes(range(256)) * 9, "not text"),
        (TEXT.replace("Left", "Lefts"), "Did you mean 'Lefts'"),
        (TEXT.replace("Plan", "Left"), "2 columns are named"),
        (TEXT + TEXT, "one header line"),
        (TEXT + "c,1\n", "Line 402 has 2 cells"),
        (TEXT + 'c,1,"Pro,No\n', "Line 402 has a quotation mark"),
        (SAME["tabs"] + '"c\t1\tPro\tNo\nd"\t1\tPro\tNo\n', "swallow the rows down to line 403"),
        (TEXT + "c,about 9,Pro,No\n", "Line 402, column 'Spend', has 'about 9'"),
        (TEXT + "c,1e999,Pro,No\n", "too large"),
        (TEXT + "c,1,Pro,Ye\n", "Line 402, column 'Left', has 'Ye'"),
        (TEXT.replace("Yes", "No"), "only one class"),
        (as_text([[row[0], row[3]] for row in ROWS]), "No column"),
        (TEXT.replace("Left", "Gone").replace("Spend", "Left"), "predicts classes"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(fit, content, message):
    with pytest.raises(TableError, match=re.escape(message)):
        fit(content)


def test_a_doubtful_mark_is_not_guessed(fit):
    text = as_text(change(ROWS, 1, lambda cell: f"{float(cell.strip() or 0):,.0f}"))
    with pytest.raises(TableError, match="--decimal"):
        fit(text)
    assert fit(text, decimal=".").columns[1].cells.max() > 1000


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("-1.5e3", ".", -1500),
        (".5", ".", 0.5),
        ("1 234,5 €", ",", 1234.5),
        ("($1,200.50)", ".", -1200.5),
        ("12%", ".", 12),
        ("1,23", ".", None),
        ("1.2.3", ".", None),
        ("2024-01-02", ".", None),
        ("e5", ".", None),
        ("$", ".", None),
    ],
)
def test_numerals(text, mark, value):
    assert parse(text, mark) == value
    assert math.isnan(parse("#DIV/0!", mark))


def test_neither_a_row_number_nor_repeated_rows_leak_the_target(fit):
    random = np.random.default_rng(0)
    noise = [[*random.normal(size=150).round(3), label] for label in "ab" for _ in range(100)]
    rows = [[number, *row] for number, row in enumerate(row for row in noise for _ in range(4))]
    outcome = fit(as_text([["row", *(f"x{j}" for j in range(150)), "Left"], *rows]))
    assert outcome.scores["roc_auc"] < 0.7


def test_scaling_is_learned_from_training_rows_alone():
    encoded = Number("x", np.array([1.0, 3, np.nan, 1000])).encode(np.arange(3))
    np.testing.assert_allclose(encoded.matrix, [[-1, 0], [1, 0], [0, 1], [998, 0]])
