"""What cells mean: letter case, codes, units, clocks, dates and words."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from separatrix import TableModel, read_table
from separatrix.io.table import TableError
from separatrix.io.words import UNICODE_WORDS

N = 300
RANDOM = np.random.default_rng(0)
NOISE, CODES, SIZES = (
    RANDOM.normal(size=N),
    RANDOM.integers(0, 3, N),
    RANDOM.uniform(40, 120, N).round(1),
)


def fit(columns, y, **options):
    model = TableModel("ridge", settings={"alpha": 1e-3}, cv=2)
    return model.fit(columns, y, **options)


def kind(cells, name="x"):
    return fit({name: cells, "other": SIZES}, NOISE).columns_[0].kind


def said(model, words):
    return any(words in note for note in model.notes_)


@pytest.mark.parametrize(
    "y", [CODES + NOISE + 5 * SIZES, np.where(CODES + NOISE > 1, "ill", "well")]
)
def test_case_matters_where_the_target_shows_it(y):
    genes = np.array(["AA", "Aa", "aa"])[CODES]
    cities = np.array(["Leeds", "LEEDS", "leeds", "York"])[np.arange(N) % 4]
    model = fit({"gene": genes, "city": cities, "size": SIZES}, y)
    assert [each.keys for each in model.encoders_[:2]] == [["AA", "Aa", "aa"], ["leeds", "york"]]
    assert said(model, "'AA', 'Aa', 'aa' differ only in letter case, and are separate")
    assert said(model, "'LEEDS', 'Leeds', 'leeds' differ only in letter case, and were read as one")


def test_case_is_settled_level_by_level_and_seldom_by_chance():
    cells = np.array(["mW", "MW", "off", "OFF"])[codes := np.arange(N) % 4]
    model = fit({"x": cells}, 9 * (codes == 1) + NOISE)
    found = model.predict({"x": ["mW", "MW", "off", "Off"]})
    np.testing.assert_allclose(found, [0, 9, 0, 0], atol=0.4)
    assert found[2] == found[3]
    draws = np.random.default_rng(1).standard_cauchy((40, N))
    assert sum(len(fit({"x": cells}, y).encoders_[0].keys) > 2 for y in draws) <= 1
    assert kind(np.array(["uk", "UK", "Uk"])[CODES]) == "left out"


def test_classes_that_differ_only_in_case():
    genes = np.array(["AA", "Aa", "aa"])[CODES]
    assert (
        TableModel("logistic").fit({"x": CODES + 0.1}, genes).score({"x": CODES + 0.1}, genes) == 1
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{k % 20 * 501:05}" for k in range(N)], "category"),
        (["00501", *(str(10_000 + k % 20) for k in range(N - 1))], "category"),
        ([f"{k * 37:07}" for k in range(N)], "left out"),
        (["05", *(str(k % 50) for k in range(N - 1))], "number"),
        ([f"{size:06.1f}" for size in SIZES], "number"),
        ([f"{k % 30}{'ABC'[k % 3]}" for k in range(N)], "category"),
        (np.array(["3G", "4G", "5G"])[CODES], "category"),
        (np.array(["1st", "2nd", "3rd"])[CODES], "category"),
        (np.array(["1 week", "2 months", "1 year"])[CODES], "category"),
        (
            [f"{k % 40} {'ABCDE'[k % 5]}ville" for k in range(N)],
            "category",
        ),
        ([f"{k % 40}V" for k in range(N)], "number"),
        ([f"{k % 40} day{'s' * (k % 40 != 1)}" for k in range(N)], "number"),
    ],
)
def test_codes_are_told_from_numbers(cells, expected):
    assert kind(cells) == expected


WIDE = str.maketrans("0123456789.", "".join(map(chr, range(0xFF10, 0xFF1A))) + "\uff0e")
HINDI = str.maketrans("0123456789", "".join(map(chr, range(0x966, 0x970))))


@pytest.mark.parametrize(
    "spell",
    [
        *(
            f"{{}}{unit}".format
            for unit in (" kg", "kg", " m²", "°C", " km/h", " zł", "円", " sq. ft")
        ),
        "R$ {}".format,
        lambda size: f"{size} kg".replace(".", ","),
        lambda size: f"{size} {'KG' if size > 80 else 'kgs'}",
        lambda size: str(size).translate(WIDE),
        lambda size: str(size).translate(HINDI),
    ],
)
def test_numbers_with_a_unit_or_other_digits(spell):
    cells = [*map(spell, SIZES)]
    np.testing.assert_allclose(
        fit({"x": cells}, 2 * SIZES).predict({"x": [*cells[:1], "50"]}), [2 * SIZES[0], 100], 1e-4
    )
    np.testing.assert_allclose(fit({"x": SIZES}, cells).predict({"x": SIZES}), SIZES, 1e-4)


@pytest.mark.parametrize(("usual", "other"), [("{} kg", "{} lb"), ("${}", "€{}"), ("{}K", "{}M")])
@pytest.mark.parametrize("share", [1, N // 3])
def test_mixed_units_are_named(usual, other, share):
    cells = [(usual if k < N - share else other).format(size) for k, size in enumerate(SIZES)]
    for columns, y in (({"x": cells}, NOISE), ({"x": NOISE}, cells)):
        with pytest.raises(
            TableError, match=re.escape(f"in row {N - share + 1}, so it mixes units")
        ):
            fit(columns, y)


def test_another_unit_than_in_training_is_refused():
    text = "x,y\n" + "".join(f"{size} kg,{size}\n" for size in SIZES)
    pounds = read_table(io.StringIO(text.replace("kg", "lb")))
    assert pounds["x"].tolist() == SIZES.tolist()
    model = fit(read_table(io.StringIO(text)), "y")
    assert model.predict({"x": ["50 kg"]}) == pytest.approx(50, 1e-4)
    with pytest.raises(TableError, match="is in lb, but in training it was in kg"):
        model.predict(pounds)
    with pytest.raises(TableError, match="'230 lb' in row 3, where a number in kg belongs"):
        model.predict({"x": ["5 kg", "6 kg", "230 lb"]})


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["1:09:00", "57:00", "45:30"], [1.15, 0.95, 45.5 / 60]),
        (["1:30:00", "3:00", "12:00"], [1.5, 0.05, 0.2]),
        (["09:30:36", "17:45", "08:00"], [9.51, 17.75, 8]),
        (["37:30:00", "38:15", "12:00"], [37.5, 38.25, 12]),
        (["1:12.0", "0:54.9"], [0.02, 0.01525]),
    ],
)
def test_clocks(cells, hours):
    found = read_table(io.StringIO("x,y\n" + "".join(f"{cell},a\n" for cell in cells)))
    np.testing.assert_allclose(found["x"], hours)


def test_new_rows_follow_the_training_rows_clock():
    minutes = SIZES.astype(int)
    cells = [f"{m // 60}:{m % 60:02}:00" if m >= 60 else f"{m}:00" for m in minutes]
    np.testing.assert_allclose(fit({"x": cells}, minutes).predict({"x": ["45:30"]}), 45.5, 1e-4)
    assert fit({"x": minutes}, cells).score({"x": [45, 55]}, ["45:00", "55:00"]) > 0.999


@pytest.mark.parametrize(
    ("spelling", "frequency", "start"),
    [
        *((each, "M", "1749") for each in ("%Y-%m", "%YM%m", "%m/%Y", "%Y年%m月")),
        *((each, "Q", "1990") for each in ("%YQ%q", "%Y-q%q", "Q%q %Y", "%qQ%Y", "%Y Q%q")),
        *((each, "D", "2025-10") for each in ("%d%m%Y", "%m%d%Y", "%Y年%m月%d日")),
        ("%G-W%V", "W", "2019-06-03"),
    ],
)
def test_periods_and_compact_dates(spelling, frequency, start):
    periods = pd.period_range(start, periods=N, freq=frequency)
    cells, days = (
        list((periods.start_time if frequency == "W" else periods).strftime(spelling)),
        periods.start_time,
    )
    text = pd.DataFrame({"when": cells, "y": "a"}).to_csv(index=False)
    assert read_table(io.StringIO(text))["when"].tolist() == days.tolist()
    assert kind([*map(int, cells)] if cells[0].isdecimal() else cells) == "date"


def test_day_numbers_are_pointed_out():
    days = 45_000 + 2 * SIZES.astype(int)
    model = fit({"opened": days, "start date": days / 3, "pay": 900 * SIZES.round()}, NOISE)
    assert [note.rpartition("with ")[2] for note in model.notes_] == [
        "--date opened.",
        "--date 'start date'.",
    ]


@pytest.mark.parametrize("spelling", ["%Y-%m", "%Y%m", "%d/%b/%Y"])
def test_the_time_keeps_its_trend_and_season(spelling):
    months = pd.date_range("2010", periods=132, freq="MS")
    frame = pd.DataFrame(
        {"month": months.strftime(spelling), "y": np.arange(132) + 9.5 * (months.month == 12)}
    )
    frame.loc[[5, 50], "month"] = ""
    model = fit(frame[:120], "y", times="month")
    np.testing.assert_allclose(model.predict(frame[120:]), frame["y"][120:], atol=0.1)
    assert said(model, "Rows with no 'month' were left out: 2")
    assert not model.giveaways_
    frame.loc[:60, "month"] = ""
    with pytest.raises(TableError, match="have no time"):
        fit(frame, "y", times="month")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("किला और केला", "किला और केला"),
        ("Don't pay £3.50, ok.See", "don't pay £ 3.50 ok see"),
        ("wow👍🏽👍 🇫🇷🇩🇪 👩\u200d👩\u200d👧", "wow 👍🏽 👍 🇫🇷 🇩🇪 👩\u200d👩\u200d👧"),
        ("iPhoneが好き", "iphone が 好 き"),
        ("ไม่ดี", "ไ ม่ ดี"),
        ("مَرْحَبًا 안녕 하세요", "مَرْحَبًا 안녕 하세요"),
    ],
)
def test_words(text, words):
    assert UNICODE_WORDS.analyser()(text)[: len(words.split())] == words.split()


@pytest.mark.parametrize(
    ("filler", "good", "bad"),
    [
        ("这个 餐厅 今天 我们 觉得 服务 的 很", "好吃", "难吃"),
        ("ร้าน นี้ อาหาร วันนี้ มาก ครับ ที่ และ", "อร่อย", "แย่"),
        ("今日 は この 店 の 料理 が とても", "おいしい", "まずい"),
        ("🍕 🍔 🌮 🍣 🍜 🥗 🍩 ☕", "😍", "🤮"),
    ],
)
def test_text_without_spaces(filler, good, bad):
    random, y = np.random.default_rng(0), CODES % 2
    texts = [
        "".join(random.permutation([*random.choice(filler.split(), 6), (bad, good)[k]])) for k in y
    ]
    assert fit({"text": texts[:200]}, y[:200]).score({"text": texts[200:]}, y[200:]) > 0.95


@pytest.mark.parametrize("share", [0.02, 0.3, 0.7])
def test_a_limit_in_the_target_is_named(share):
    cells = np.where(np.quantile(SIZES, share) > SIZES, "<1.0", SIZES.astype(str))
    with pytest.raises(TableError, match=r"'<1\.0' in row \d+, where a number belongs"):
        fit({"x": NOISE}, cells)
    assert fit({"x": NOISE}, np.array(["<=50K", ">50K"])[CODES % 2]).n_classes_ == 2
