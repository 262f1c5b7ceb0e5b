"""A second table is refused, and mere empty rows are not."""

import io

import pytest
from openpyxl import Workbook
from samples import as_text

from separatrix import read_table
from separatrix.io.table import TableError

HEADER = ["name", "city", "plan"]
ROWS = [
    [a + b, ["Leeds", "York", "Hull"][k % 3], ["basic", "pro"][k % 2]]
    for k, (a, b) in enumerate((a, b) for a in "BCDFGH" for b in ("al", "en", "im", "ot", "us"))
]
STAFF = [["clerk", "office", "shift"], ["Ann", "north", "day"], ["Bob", "south", "night"]]


def as_csv(rows):
    return as_text(rows).encode()


def as_workbook(rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("write", [as_csv, as_workbook])
@pytest.mark.parametrize("gap", [[[]], [["Staff", "", ""]], [[], ["Staff", "", ""], ["", "", ""]]])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ROWS, STAFF),
        (ROWS, [[*row[:2], ""] for row in STAFF]),
        (ROWS[:4], [["city", "name", "tier"], *ROWS[4:7]]),
        ([[name, city, k] for k, (name, city, _) in enumerate(ROWS)], STAFF),
    ],
)
def test_a_second_table_is_refused(write, gap, first, second):
    content = write([HEADER, *first, *gap, *second])
    with pytest.raises(TableError, match=rf"second table .* \(line {len(first) + len(gap) + 2}\)"):
        read_table(io.BytesIO(content))


RARE = ["Zed", "Bath", "trial"]
ORDINARY = {
    "a gap": [*ROWS[:15], [], *ROWS[15:]],
    "a new group": [*ROWS, [], RARE, ["Yan", "Bath", "trial"]],
    "a group of one": [*ROWS[:15], [], RARE, [], *ROWS[15:]],
    "a rare value": [*ROWS[:15], [], ["Zed", "Bath", "pro"], *ROWS[15:]],
    "a missing value": [*ROWS[:15], [], ["Zed", "Bath", ""], *ROWS[15:]],
    "many gaps": [*ROWS[:9], [], *ROWS[9:20], [], RARE, *ROWS[20:25], [], *ROWS[25:]],
    "all unique": [*([row[0]] * 3 for row in ROWS[:15]), [], *([row[0]] * 3 for row in ROWS[15:])],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_empty_rows_alone_are_skipped(name):
    rows = ORDINARY[name]
    frame = read_table(io.BytesIO(as_csv([HEADER, *rows])))
    assert frame.fillna("").values.tolist() == [row for row in rows if row]
