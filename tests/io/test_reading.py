import csv
import datetime
import gzip
import io
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import as_text, change, churn_rows

from separatrix import read_table
from separatrix.io.numerals import parse
from separatrix.io.readers import decoding, sources
from separatrix.io.table import TEXT, TableError

ROWS = churn_rows()
CSV = as_text(ROWS)
CLEAN = pd.DataFrame(ROWS[1:], columns=ROWS[0]).assign(
    Spend=lambda frame: [float(cell.strip() or "nan") for cell in frame["Spend"]]
)


def read(content, **options):
    return read_table(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **options
    )


def grouped(cell):
    return f"{float(cell):,.2f}" if cell.strip() else cell


def workbook(**sheets):
    with pd.ExcelWriter(file := io.BytesIO()) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return file.getvalue()


european = str.maketrans(".,", ",.")
SAME = {
    "plain": CSV,
    "semicolons": as_text(ROWS, delimiter=";"),
    "stated separator": "sep=|\n" + as_text(ROWS, delimiter="|"),
    "tabs": as_text(ROWS, delimiter="\t"),
    "quotes": as_text(ROWS, quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "old line ends": CSV.replace("\n", "\r"),
    "spaces": CSV.replace(",", " , "),
    "titles": "Left, or stayed?\nExported,today,,\n\n" + CSV,
    "empty rows": CSV.replace("\nc9,", "\n\n  \n,,,\nc9,") + ",,,\n\n",
    "empty column": CSV.replace("\n", ",\n"),
    "totals and a remark": CSV + f"Total,{CLEAN['Spend'].sum():.2f},,\n\nSource: our books\n",
    "units": CSV.replace("\n", "\n,EUR,-,\n", 1),
    "trailing commas": CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
    "two exports joined": as_text([*ROWS[:90], ROWS[0], *ROWS[90:]]),
    "thousands": as_text(change(ROWS, 1, grouped)),
    "currency": as_text(change(ROWS, 1, lambda cell: "$" + cell if cell.strip() else "n/a")),
    "decimal comma": as_text(
        change(ROWS, 1, lambda c: grouped(c).translate(european)), delimiter=";"
    ),
    "gzip": gzip.compress(CSV.encode()),
    "parquet": CLEAN.to_parquet(),
    "json lines": CLEAN.to_json(orient="records", lines=True),
    "json": CLEAN.to_json(orient="records", indent=1),
    "workbook": workbook(Empty=pd.DataFrame(), Data=CLEAN),
    **{encoding: CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("saved", SAME)
@pytest.mark.parametrize("block", [700, 10**6])
def test_a_file_saved_another_way_is_the_same_table(saved, block, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK", block)
    pd.testing.assert_frame_equal(read(SAME[saved]), CLEAN, check_dtype=False)


def test_what_was_skipped_is_noted():
    assert "starts on line 4" in read(SAME["titles"]).attrs["notes"][0]
    assert read(SAME["two exports joined"]).attrs["notes"] == ["Skipped repeats of the header: 1."]


def test_an_accent_far_down_a_file_sets_its_encoding():
    text = "name,n\n" + "plain,1\n" * 200_000 + "café £5,2\n"
    for encoding in ("utf-8", "cp1252"):
        assert read(text.encode(encoding))["name"].iloc[-1] == "café £5"


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (as_text(ROWS[1:]), ["1", "2", "3", "4"], 400),
        ('ham\t"Hello\nspam\tWin now\nham\tsay "bye"\nham\tok"\n', ["1", "2"], 4),
        ("label\ttext\nham\tHello\nspam\tWin\nham\tBye\n", ["label", "text"], 3),
        ("0,1,2\n5,6,7\n8,9,9\n", ["0", "1", "2"], 2),
        ("5,6,7\n8,9,9\n", ["1", "2", "3"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["1", "2"], 2),
        ('message\nhello there\n\n""\nbye\n\n', ["message"], 4),
        (',a\n0,"two\nlines"\n1,x\n', ["column 1", "a"], 2),
    ],
)
def test_headers_are_told_from_data(content, names, rows):
    frame = read(content)
    assert (list(frame), len(frame)) == (names, rows)


def test_options():
    assert list(read("a,b\n1,2\n", header=False)) == ["1", "2"]
    assert list(read("7,9\n1,2\n", header=True)) == ["7", "9"]
    book = workbook(First=CLEAN[:5], Second=CLEAN[:9])
    assert [len(read(book, sheet=each)) for each in (None, "second", 2)] == [5, 9, 9]
    with pytest.raises(TableError, match="There are 'First', 'Second'"):
        read(book, sheet="third")


def test_words_for_missing_are_values_among_words_and_codes_keep_their_zeros():
    frame = read("alley,area,zip\nNA,NA,01234\nNone,7,98765\n,?,\n")
    assert frame["alley"].tolist()[:2] == ["NA", "None"]
    assert frame["area"].isna().tolist() == [True, False, True]
    assert frame["zip"][0] == "01234"


def test_json_lines_may_nest_and_leave_out_keys():
    lines = [{"a": 1, "b": {"c": "x"}}, {"a": 2.5, "d": True}]
    frame = read("\n".join(map(json.dumps, lines)))
    assert frame.fillna("").to_dict("list") == {"a": [1, 2.5], "b.c": ["x", ""], "d": ["", "True"]}


def test_libsvm():
    frame = read("# comment\n+1 1:0.5 3:2 \n-1 2:1\n-1\n")
    assert frame.to_dict("list") == {
        "label": [1, -1, -1],
        "1": [0.5, 0, 0],
        "2": [0, 1, 0],
        "3": [2, 0, 0],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,Left\n", "no rows"),
        (bytes(range(256)) * 9, "not text"),
        (CSV + "c,1\n", "Line 402 has 2 cells"),
        ('a,b\n"x\ny",1\nz,2,3\n', "Line 4 has 3 cells"),
        (CSV + 'c,1,"Pro,No\n', "Line 402 has a quotation mark"),
        (CSV + '"c,1,Pro,No\nd,2,Pro,No\ne",1,Pro,No\n', "swallow the rows down to line 404"),
        (gzip.compress(CSV.encode())[:900], "Cannot read"),
        (SAME["parquet"][:900], "not Parquet"),
        (SAME["workbook"][:900], "not a workbook"),
        ('{"a": 1}\n{"a": \n', "Line 2 is not one JSON object"),
        ("1 1:2\n" * 5 + "1 1:x\n", "Line 6 is not in libsvm"),
        ('a,b\n"1,234",x\n"5,678",y\n', "'1,234' in row 1 (line 2), whose mark"),
        ("a;b\n1.234;x\n5.678;y\n", "--decimal"),
        ("a\tb\n1.234\tx\n5.678\ty\n", "--decimal"),
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", "--date-order dmy or mdy"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, message):
    with pytest.raises(TableError, match=re.escape(message)):
        read(content)


def test_doubt_is_settled_by_an_option_or_by_another_column():
    assert read("a;b\n1.234;x\n", decimal=",")["a"][0] == 1234
    assert read("a,b\n1.110,x\n896,y\n")["a"][0] == 1110
    assert read("a;b\n1.234;2,5\n")["a"][0] == 1234
    assert read("a;b\n1.234;2.5\n")["a"][0] == 1.234
    assert read("a,b\n01/02/2024,x\n", date_order="mdy")["a"][0].month == 1
    assert read("a,b\n01/02/2024,25/02/2024\n")["a"][0].month == 2


def test_limits(monkeypatch):
    with pytest.raises(TableError, match="the limit is 20,000"):
        read(",".join(["1"] * 20_001))
    monkeypatch.setattr(sources, "MOST_BYTES", 1000)
    with pytest.raises(TableError, match="the limit"):
        read(CSV)


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("-1.5e3", ".", -1500),
        (".5", ".", 0.5),
        ("1 234,5 €", ",", 1234.5),
        ("($1,200.50)", ".", -1200.5),
        ("12%", ".", 0.12),
        ("12,5-", ",", -12.5),
        ("1'000", ".", 1000),
        ("9:45", ".", 9.75),
        *((text, ".", None) for text in ("1,23", "1.2.3", "2024-01-02", "e5", "$")),
    ],
)
def test_numerals(text, mark, value):
    reading = parse(pa.array([text, "#DIV/0!"], TEXT), mark)
    assert reading.is_invalid.tolist() == [value is None, False]
    np.testing.assert_equal(reading.values, [np.nan if value is None else value, np.nan])


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%m/%d/%y",
            "%d-%b-%y",
            "%d/%m/%y",
            "%y/%m/%d",
            "%d%b%Y",
            "%Y-%m-%d %H:%M:%S EST",
        ),
        *("%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M:%S %p"),
        "%Y-%m-%d %H:%M:%S+00:00",
    ],
)
def test_dates(spelling):
    moments = pd.date_range("1999-12-20", periods=400, freq="131017s" if "%M" in spelling else "3D")
    found = read(as_text([["n", "when"], *enumerate(moments.strftime(spelling)), [0, "?"]]))["when"]
    assert found[:-1].tolist() == moments.tolist()
    assert found.isna().iloc[-1]


def test_months_zones_and_a_workbook_s_dates():
    assert read("a,b\nMar 2021,2021-03\n").iloc[0].tolist() == [pd.Timestamp("2021-03-01")] * 2
    assert read("a,b\n2021-03-01T02:00+05:30,1\n")["a"][0] == "2021-03-01T02:00+05:30"
    frame = pd.DataFrame(
        {"a": [datetime.datetime(2020, 1, 2), datetime.datetime(2020, 3, 4, 5)], "b": 1}
    )
    assert read(workbook(Data=frame))["a"].tolist() == frame["a"].tolist()


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(SAME)), st.integers(0, 1500), st.binary(max_size=6), st.integers(0, 9)
)
def test_damage_gives_a_table_or_a_message(saved, at, noise, cut):
    content = SAME[saved].encode() if isinstance(SAME[saved], str) else SAME[saved]
    try:
        frame = read(content[:at] + noise + content[at + cut :])
    except TableError as error:
        frame = str(error)
    assert len(frame)


PACKED = {
    "parquet": CLEAN.to_parquet(),
    "workbook": workbook(Data=CLEAN),
    "gzip": gzip.compress(CSV.encode(), mtime=0),
    "json": CLEAN.to_json(orient="records", lines=True).encode(),
    "libsvm": b"1 1:0.5 3:2\n-1 2:1e3\n" * 20,
}


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(PACKED)), st.floats(0, 1), st.binary(max_size=4), st.integers(0, 4))
def test_damage_to_other_formats_gives_a_table_or_a_message(saved, share, noise, cut):
    content = PACKED[saved]
    at = int(share * len(content))
    try:
        frame = read(content[:at] + noise + content[at + cut :])
    except TableError as error:
        frame = str(error)
    assert len(frame)
