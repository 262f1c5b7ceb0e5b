"""One table in other encodings, archives and programs' formats."""

import bz2
import csv
import io
import lzma
import re
import sqlite3
import zipfile
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from openpyxl import Workbook
from pyarrow import parquet

from separatrix import read_table
from separatrix.io.table import TableError

FRAME = pd.DataFrame(
    {
        "city": ["New York", 'the "Big" one', "Rome"] * 20,
        "x": np.arange(60) * 1.25 - 9,
        "n": np.arange(60) % 7,
    }
)
CSV = FRAME.to_csv(index=False).encode()


def read(content, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(io.BytesIO(content), **options)


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def database(path, **tables):
    with closing(sqlite3.connect(path)) as connection:
        for name, frame in tables.items():
            frame.to_sql(name, connection, index=False)


def as_r_would(separator):
    options = {"quoting": csv.QUOTE_NONNUMERIC, "index_label": False, "sep": separator}
    text = FRAME.set_axis([str(k + 1) for k in range(60)]).to_csv(**options)
    return text.replace('""', '\\"') if separator == " " else text


def with_remarks():
    header, *rows = CSV.decode().splitlines()
    remarks = ["# first, rough batch", "#second", '# a "third",,', "#"]
    return "\n".join(
        ["# made today", header, remarks[0], *rows[:30], *remarks[1:], *rows[30:], "# end"]
    )


WRITERS = {
    "bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "zip": lambda path: path.write_bytes(
        zipped(**{"a/": "", "a/t.csv": CSV, "__MACOSX/a/._t.csv": "x", "README.txt": "Hello"})
    ),
    "zipped parquet": lambda path: path.write_bytes(zipped(t=FRAME.to_parquet())),
    "feather": FRAME.to_feather,
    "stata 114": lambda path: FRAME.to_stata(path, write_index=False),
    "stata 118": lambda path: FRAME.astype({"city": "category"}).to_stata(
        path, write_index=False, version=118
    ),
    "spss": lambda path: pyreadstat.write_sav(
        FRAME.assign(city=np.arange(60) % 3),
        path,
        variable_value_labels={
            "city": dict(enumerate(FRAME["city"][:3])),
            "n": {0: "no", 6: "all"},
        },
    ),
    "sqlite": lambda path: database(path, **{'a "b"': FRAME}),
    "spaces": lambda path: FRAME.to_csv(path, sep=" ", index=False),
    "R": lambda path: path.write_text(as_r_would(" ")),
    "R with tabs": lambda path: path.write_text(as_r_would("\t")),
    "R with commas": lambda path: path.write_text(as_r_would(",")),
    "remarks": lambda path: path.write_text(with_remarks()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_it_is_the_same_table(name, tmp_path):
    WRITERS[name](path := tmp_path / "t?#1")
    found = read_table(path).drop(columns="column 1", errors="ignore")
    pd.testing.assert_frame_equal(found, FRAME, check_dtype=False)


@pytest.mark.parametrize("name", WRITERS)
def test_half_a_file_gives_a_table_or_a_message(name, tmp_path):
    WRITERS[name](path := tmp_path / "t")
    try:
        found = read(path.read_bytes()[: path.stat().st_size // 2])
    except TableError as error:
        found = str(error)
    assert len(found)


def test_aligned_columns_and_numpy_s_header():
    numbers = FRAME[["x", "n"]]
    np.savetxt(text := io.StringIO(), numbers, header="x n")
    for content in (numbers.to_string(index=False), numbers.to_string(), text.getvalue()):
        pd.testing.assert_frame_equal(read(content)[["x", "n"]], numbers)


@pytest.mark.parametrize(
    "cells", [["Mary Lee", "Tom Hill"], ["12 High St", "7 Low Rd"], ["2024-01-02 10:00"] * 2]
)
def test_spaces_within_one_column_part_nothing(cells):
    assert read("\n".join(["about", *cells * 9])).shape == (18, 1)


@pytest.mark.parametrize("first", ["#1042", "#FF0000", "#win", "#N/A", "# 7"])
def test_data_may_start_with_a_hash(first):
    assert len(read("#,x,y\n" + "a,1,2\n" * 9 + f"{first},3,4\nb,5,6\n")) == 11


def test_a_decimal_comma_is_not_taken_for_row_names():
    with pytest.raises(TableError, match="Line 2 has 4 cells"):
        read("id,x,y\n1,2,5,7\n2,3,5,8\n")


def test_folders_archives_and_databases_with_several(tmp_path):
    for name, part in {"m2.CSV": FRAME[:20], "m10.csv.gz": FRAME[20:]}.items():
        part.to_csv(tmp_path / name, index=False)
    (tmp_path / "notes.txt").write_text("Exports")
    pd.testing.assert_frame_equal(read_table(tmp_path), FRAME)
    with pytest.raises(TableError, match=re.escape("holds 'a.csv', 'b.csv'. Unpack")):
        read(zipped(**{"a.csv": CSV, "b.csv": CSV}))
    database(path := tmp_path / "shop.db", orders=FRAME, returns=FRAME[:5])
    assert len(read_table(path, table="Returns")) == 5
    assert len(read(zipped(shop=path.read_bytes()), table="orders")) == 60
    with pytest.raises(TableError, match=r"--table\. There are 'orders', 'returns'"):
        read_table(path)


@pytest.mark.parametrize(
    ("encoding", "places"),
    [
        ("cp1250", "Łódź Gdańsk Poznań Białystok Częstochowa"),
        ("cp1250", "Plzeň Třebíč Přerov Děčín"),
        ("iso8859-2", "Łódź Gdańsk Poznań Śląsk Dąbrowa"),
        ("cp1251", "Москва Казань Самара"),
        ("cp1252", "Málaga Córdoba Logroño"),
        ("cp1252", "Zürich Genève Besançon"),
        ("cp1253", "Αθήνα Πάτρα Λάρισα"),
        ("cp932", "東京 大阪 名古屋 札幌 さいたま①"),
        ("gbk", "北京 上海 广州 深圳"),
        ("cp949", "서울 부산 대구"),
        ("utf-16", "서울 Łódź"),
    ],
)
def test_encodings(encoding, places):
    cells = places.split() * 40
    codes = np.random.default_rng(0).choice(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), (len(cells), 5))
    frame = pd.DataFrame({"customer": map("".join, codes), "city": cells, "price": 1.5})
    content = frame.to_csv(index=False).encode(encoding)
    assert (found := read(content))["city"].tolist() == cells
    assert "--encoding" in found.attrs["notes"][0]
    assert read(content, encoding=encoding.upper()).equals(found)


def test_pounds_and_a_named_encoding():
    assert read("item,price\ntea,£5\nham,£6.20\n".encode("cp1252"))["price"].tolist() == [5, 6.2]
    assert read("a,b\nÅ,1\n".encode("cp865"), encoding="cp865")["a"][0] == "Å"
    for encoding, message in {"zip": "no encoding 'zip'", "ascii": "not text in ascii"}.items():
        with pytest.raises(TableError, match=message):
            read("a,b\né,1\n", encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-32", "utf-32-be", "utf-16-le", "utf-16-be"])
def test_wide_encodings_are_refused_until_they_are_named(encoding):
    content = "city,x\nŁódź,1\nRome,2\n".encode(encoding)
    with pytest.raises(TableError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).to_dict("list") == {
        "city": ["Łódź", "Rome"],
        "x": [1, 2],
    }


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_merged_cells_and_hidden_sheets():
    book = Workbook()
    book.active.sheet_state = "hidden"
    for row in [["city", "x"], ["old", 1], ["older", 2]]:
        book.active.append(row)
    sheet = book.create_sheet("Data")
    rows = [
        ["Sales"],
        ["city", "Size"],
        [None, "x", "z"],
        ["Leeds", 1, 2],
        [None, 3],
        ["York", 5, 6],
    ]
    for row in [*rows, [None, 7, timedelta(hours=26.5)]]:
        sheet.append([None, *row])
    for cells in ("B1:D1", "B2:B3", "C2:D2", "B4:B5", "C5:D5", "B6:B9"):
        sheet.merge_cells(cells)
    book.active = 1
    assert read(saved(book)).to_dict("list") == {
        "city": ["Leeds", "Leeds", "York", "York"],
        "x": [1, 3, 5, 7],
        "z": [2, 3, 6, 26.5],
    }
    assert len(read(saved(book), sheet=1)) == 4
    assert len(read(saved(book), sheet="Sheet")) == 2


def ods(**sheets):
    """Write sheets whose rows are each a number of repeats, then the cells' XML."""
    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(
            f'<table:table-row table:number-rows-repeated="{count}">{"".join(cells)}'
            "</table:table-row>"
            for count, *cells in rows
        )
        + "</table:table>"
        for name, rows in sheets.items()
    )
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{each}="{prefix}:{each}:1.0"' for each in ("office", "table", "text"))
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f"{tables}</office:spreadsheet></office:body></office:document-content>",
    }
    return zipped(**parts)


def ods_cell(value, down=1, across=1, kind="string"):
    stored = {"string": "", "float": f'office:value="{value}"'}.get(
        kind, f'office:time-value="{value}"'
    )
    return (
        f'<table:table-cell office:value-type="{kind}" {stored} table:number-rows-spanned="{down}"'
        f' table:number-columns-spanned="{across}"><text:p>{value}</text:p></table:table-cell>'
    )


def test_an_ods_workbook_has_merged_cells_and_durations_too():
    margin, covered = (
        '<table:table-cell table:number-columns-repeated="2"/>',
        "<table:covered-table-cell/>",
    )
    one, three = ods_cell(1, kind="float"), ods_cell(3, across=2, kind="float")
    short, long, negative = (
        ods_cell(each, kind="time") for each in ("PT02H00M00S", "PT26H30M00S", "-PT01H15M00S")
    )
    rows = [
        [2, margin],
        [1, margin, ods_cell("Sales", across=3), covered, covered],
        [1, margin, ods_cell("city", down=2), ods_cell("Size", across=2), covered],
        [1, margin, covered, ods_cell("x"), ods_cell("z")],
        [1, margin, ods_cell("Leeds", down=3), one, short],
        [2, margin, covered, three, covered],
        [1, margin, ods_cell("York", down=4), one, long],
        [1, margin, covered, one, negative],
        [1_000_000, margin],
    ]
    content = ods(Cover=[[1, ods_cell("Report", 9, 9)]], Data=rows)
    assert read(content).to_dict("list") == {
        "city": ["Leeds"] * 3 + ["York"] * 2,
        "x": [1, 3, 3, 1, 1],
        "z": [2, 3, 3, 26.5, -1.25],
    }


def test_spark_s_last_day_and_binary_columns():
    days = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2020, 5, 6)]
    columns = {"until": pa.array(days, pa.timestamp("us")), "blob": [b"\xff\x00", None, b"text"]}
    parquet.write_table(
        pa.table(columns), file := io.BytesIO(), use_deprecated_int96_timestamps=True
    )
    found = read(file.getvalue())
    assert found["until"].tolist() == days
    assert found["blob"].fillna("").tolist() == ["ff00", "", "text"]
