"""Other countries and programs write dates, amounts, headers and footers in their own ways."""

import io

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from separatrix import TableModel, read_table
from separatrix.io.frames import as_table
from separatrix.io.kinds import kind_of
from separatrix.io.table import TableError

MOMENTS = pd.date_range("2021-01-14 15:04", periods=60, freq="17D")
FRAME = pd.DataFrame({"shop": [f"s{k}" for k in range(30)], "x": np.arange(30), "y": 0.5})
CSV = FRAME.to_csv(index=False)


def read(text):
    return read_table(io.StringIO(text))


def column(cells):
    return read("x;y\n" + "".join(f"{cell};a\n" for cell in cells))["x"].tolist()


def kind(cells):
    table = as_table({"x": cells})
    return kind_of(table, table.columns[0], np.arange(len(cells)), None).kind


@pytest.mark.parametrize(
    ("spelling", "names"),
    [
        ("%d. {} %Y", "Jänner Februar März April Mai Juni Juli August Sept. Okt. Nov. Dezember"),
        ("%d-{}-%y", "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."),
        ("%d de {} de %Y", "enero febrero marzo abril mayo junio julio agosto sep oct nov dic"),
        ("%d/{}/%Y", "jan fev mar abr mai jun jul ago set out nov dez"),
        ("%d{}%Y", "GEN FEB MAR APR MAG GIU LUG AGO SET OTT NOV DIC"),
        ("%d {} %Y", "jan feb mrt apr mei juni juli augustus sep okt nov dec"),
        ("%d {} %Y r.", "stycznia lutego marca kwi maja cze lip sie września paź lis grudnia"),
        ("%d {} %Y", "января февраля марта апреля май июня июля авг сент окт нояб декабря"),
    ],
)
def test_months_in_other_languages(spelling, names):
    cells = [each.strftime(spelling).format(names.split()[each.month - 1]) for each in MOMENTS]
    assert column(cells) == MOMENTS.normalize().tolist()
    assert kind(cells) == "date"


@pytest.mark.parametrize("label", ["Set {}", "GEN-{}", "Room {}", "{} jui 2020", "{} High 2020"])
def test_labels_are_not_months(label):
    assert kind([label.format(10 + k % 15) for k in range(90)]) != "date"


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d.%m.%Y %H.%M", "%Y. %m. %d. %H:%M", "%d/%m/%Y %Hh%M", "%a %b %d %H:%M:%S %Y"),
        *("%d%b%Y:%H:%M:%S", "%d%b%Y %H:%M:%S", "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M"),
        *("%B %d, %Y at %I:%M p.m.", "%Y-%m-%d %H:%M Europe/Paris"),
    ],
)
def test_times(spelling):
    assert column(MOMENTS.strftime(spelling)) == MOMENTS.tolist()


def test_a_month_after_a_year_is_not_a_unit():
    assert kind(MOMENTS.strftime("%Y %b")) == "date"


def test_stored_dates_are_dates():
    file = io.BytesIO(pd.DataFrame({"x": MOMENTS.date}).to_parquet())
    assert read_table(file)["x"].dt.year.tolist() == MOMENTS.year.tolist()


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *((cell, 1250) for cell in ("1.250,-", "CHF 1'250.\N{EN DASH}", "kr 1 250", "Rs. 1250")),
        ("1,250E+03", 1250),
        ("\N{EN DASH}12,5", -12.5),
        *((cell, np.nan) for cell in ("#NV", "#¡DIV/0!", "#SPILL!")),
        *((cell, cell) for cell in ("rs1250", "CAD-12", "#ЗНАЧ!")),
    ],
)
def test_a_first_cell_keeps_its_row_and_its_value(cell, value):
    found = column([*range(20), cell])
    assert len(found) == 21
    np.testing.assert_equal(found[-1], value)


def test_currency_codes_are_not_mixed():
    assert kind([f"{('kr', 'Kr.')[k % 2]} {k}.5" for k in range(40)]) == "number"
    with pytest.raises(TableError, match="mixes units: sek, nok"):
        kind([f"{('SEK', 'NOK')[k % 2]} {k}.5" for k in range(40)])


def test_a_unit_is_remembered_when_rows_are_left_out():
    text = "x,y\n" + "".join(f"{k}.5 kg,{k or ''}\n" for k in range(40))
    (frame := read(text))["when"] = [None, *MOMENTS[:39]]
    model = TableModel("ridge", cv=2).fit(frame.fillna({"y": 0}), "y", times="when")
    with pytest.raises(TableError, match="is in lb, but in training it was in kg"):
        model.predict(read(text.replace("kg", "lb")).assign(when=MOMENTS[0]))


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace("\n", "\n----,-,-\n", 1) + "\n(30 rows affected)\n",
        CSV.replace(",", " | ").replace("\n", "\n-----+---+---\n", 1) + "(30 rows)\n",
        CSV + "\nSource: the census, 2024\n",
        CSV + "Quelle: Destatis,,\nStand: 01.02.2024,,\n",
        CSV + "A long footnote\n" * 9,
    ],
    ids=["sqlcmd", "psql", "comma in a source", "german", "long"],
)
def test_underlines_and_footers_are_skipped(text):
    pd.testing.assert_frame_equal(read(text), FRAME)


def test_unusual_first_rows_are_data():
    rows = "".join(f"{k},{2 * k},4,5\n" for k in range(9))
    assert len(read("a,b,c,d\n<1.0,<0.5,>9,<2\n" + rows)) == 10
    assert len(read("1,,,\n" + rows)) == 10


def test_years_may_head_columns():
    rows = "".join(f"c{k},{k},4,5\n" for k in range(9))
    assert list(read("country,2019,2020,2021\n" + rows)) == ["country", "2019", "2020", "2021"]


def test_a_merged_heading_tells_repeated_names_apart():
    book = Workbook()
    for row in [["shop", "May", None, "June"], [None, "n", "x", "n", "x"], ["a", 1, 2, 3, 4]]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:C1", "D1:E1"):
        book.active.merge_cells(cells)
    book.save(file := io.BytesIO())
    found = read_table(io.BytesIO(file.getvalue()))
    assert list(found) == ["shop", "May n", "May x", "June n", "June x"]


@pytest.mark.parametrize("ending", ["tar", "tar.gz", "tar.xz"])
def test_tar_archives(ending, tmp_path):
    FRAME.to_csv(path := tmp_path / f"shops.csv.{ending}", index=False)
    pd.testing.assert_frame_equal(read_table(path), FRAME)


def test_a_folder_may_have_parts_with_no_rows(tmp_path):
    for k, text in enumerate(["", "shop,x,y\n", CSV]):
        (tmp_path / f"part{k}.csv").write_text(text)
    pd.testing.assert_frame_equal(read_table(tmp_path), FRAME)


@pytest.mark.parametrize(("one", "other"), [("mW", "MW"), ("Mb", "MB"), ("MBps", "Mbps")])
def test_letter_case_can_tell_two_units_apart(one, other):
    with pytest.raises(TableError, match="mixes units"):
        kind([f"{k}.5 {one if k % 3 else other}" for k in range(30)])
    model = TableModel("ols").fit({"x": [f"{k}.5 {one}" for k in range(30)]}, FRAME["x"] ** 2)
    with pytest.raises(TableError, match="Convert it"):
        model.predict({"x": [f"3.5 {other}"]})


@pytest.mark.parametrize(("one", "other"), [("kg", "Kg"), ("ml", "ML"), ("GB", "gb")])
def test_letter_case_is_otherwise_no_other_unit(one, other):
    assert kind([f"{k}.5 {one if k % 3 else other}" for k in range(30)]) == "number"


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_one_json_object_may_be_a_whole_table(orient):
    assert read(FRAME.to_json(orient=orient)).equals(read(CSV))


def test_one_json_object_may_be_one_row():
    row = '{"id": 1, "home": {"city": "York"}}'
    assert read(row).to_dict("list") == {"id": [1], "home.city": ["York"]}
    assert len(read('[{"home": {"x": 1, "y": 2}}]')) == 1


def test_a_second_header_is_skipped():
    frame = read(CSV.replace("\n", "\nname,How many did you buy last week?,share\n", 1))
    assert frame.equals(read(CSV))
    assert "second header" in frame.attrs["notes"][0]


@pytest.mark.parametrize("row", ["new,absent,absent", "new,NA,?", "s3,few,half", "new,<1,<0.5"])
def test_a_first_row_with_words_among_its_numbers_is_kept(row):
    assert len(read(CSV.replace("\n", f"\n{row}\n", 1))) == 31
