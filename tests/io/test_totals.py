import io

import numpy as np
import pandas as pd
import pytest

from separatrix import read_table

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "region": np.repeat(["North", "South"], 30),
        "city": np.repeat(list("ABCDEF"), [10, 19, 1, 5, 5, 20]),
        "sales": RANDOM.normal(500, 90, 60),
        "units": RANDOM.integers(1, 90, 60),
        "refund": RANDOM.normal(0, 9, 60),
    }
)
NUMBERS = ["sales", "units", "refund"]


def total(rows, how="sum", **labels):
    return pd.DataFrame([rows[NUMBERS].agg(how).to_dict() | labels], columns=FRAME.columns)


def read(parts, **options):
    text = pd.concat(parts).to_csv(index=False, float_format="%.2f", **options)
    return read_table(io.StringIO(text))


def by_city(rows, label, how="sum", is_above=False):
    for city, part in rows.groupby("city"):
        yield from [part, total(part, how, city=label.format(city))][:: -1 if is_above else 1]


def nested():
    for region, rows in FRAME.groupby("region"):
        yield from by_city(rows, "{} Total")
        yield total(rows, region=f"{region} Total")
    yield total(FRAME, region="Grand Total")


LAYOUTS = {
    "closing": lambda: [FRAME, total(FRAME, region="TOTAL:")],
    "opening": lambda: [total(FRAME, region="Total"), FRAME],
    "sum and mean": lambda: [
        FRAME,
        total(FRAME, region="Sum"),
        total(FRAME, "mean", region="Mean"),
    ],
    "subtotals": lambda: by_city(FRAME, "{} Total"),
    "above": lambda: by_city(FRAME, "Subtotal", is_above=True),
    "averages": lambda: by_city(FRAME, "{} Average", "mean"),
    "german": lambda: by_city(FRAME, "{} Ergebnis"),
    "chinese": lambda: by_city(FRAME, "小计"),
    "nested": nested,
    "no label": lambda: [each for _, g in FRAME.groupby("region") for each in (g, total(g))],
    "unknown word": lambda: [FRAME, total(FRAME, region="Yhteensä")],
}


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_skipped(layout, options):
    found = read(LAYOUTS[layout](), **options)
    pd.testing.assert_frame_equal(found, FRAME.round(2), check_dtype=False)
    assert "Skipped totals" in found.attrs["notes"][0]


@pytest.mark.parametrize("seed", range(20))
def test_rows_that_only_look_like_totals_are_kept(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(0, 3, (500, 3)), columns=NUMBERS)
    frame.insert(0, "firm", random.choice(["Total", "Shell", "Esso", ""], 500))
    assert len(read([frame[frame.columns[: 2 + seed % 3]]])) == 500


@pytest.mark.parametrize("last", ["Total,30,4", "Mary Ann Lee,,", "Re: your order,,", "Sum,1,"])
def test_a_last_row_that_could_be_data_is_kept(last):
    assert len(read_table(io.StringIO(f"name,x,z\nShell,10,2\nEsso,10,2\n{last}\n"))) == 3


@pytest.mark.parametrize("last", ["Total,30,4", "Figures are provisional,,", "(2 rows)"])
def test_words_cannot_be_data_among_numbers(last):
    assert len(read_table(io.StringIO(f"id,x,z\n1,10,2\n2,10,2\n{last}\n"))) == 2
