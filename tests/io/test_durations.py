"""Durations mean the same however they are stored, or else they are refused."""

import io

import numpy as np
import pandas as pd
import pytest

from separatrix import TableModel, load, read_table, save
from separatrix.io.notation import PLAIN
from separatrix.io.table import TableError

SECONDS = np.random.default_rng(0).integers(1200, 5000, 60)
STORED = pd.DataFrame({"x": pd.to_timedelta(SECONDS, "s")})
LONG = [f"{k // 3600}:{k // 60 % 60:02}:{k % 60:02}" for k in SECONDS]
MINUTES = [f"{k // 60}:{k % 60:02}" for k in SECONDS]
MIXED = [each.removeprefix("0:") for each in LONG]


def parsed(cells):
    return read_table(io.StringIO("\n".join(["x", *cells])))


FORMS = {
    "stored": STORED,
    "long": {"x": LONG},
    "mixed": {"x": MIXED},
    "as pandas writes": {"x": STORED["x"].astype(str)},
    "read from Parquet": read_table(io.BytesIO(STORED.to_parquet())),
    "read from CSV": parsed(MIXED),
}


def fit(columns, y=SECONDS):
    return TableModel("ridge", settings={"alpha": 1e-6}, cv=2).fit(columns, y)


@pytest.mark.parametrize("trained", FORMS)
def test_every_form_gives_the_same_predictions(trained, tmp_path):
    save(fit(FORMS[trained]), tmp_path / "m")
    model = load(tmp_path / "m")
    for new in [*FORMS.values(), {"x": MINUTES}]:
        np.testing.assert_allclose(model.predict(new), SECONDS, 1e-4)
    with pytest.raises(TableError, match="h:mm or mm:ss"):
        model.predict(parsed(MINUTES))


def test_a_target_is_converted_too():
    assert fit({"x": SECONDS}, STORED["x"]).score({"x": SECONDS}, LONG) > 0.999


@pytest.mark.parametrize("new", FORMS)
def test_training_on_two_parts_alone_leaves_the_unit_in_doubt(new):
    with pytest.raises(TableError, match="h:mm or mm:ss"):
        fit({"x": MINUTES}).predict(FORMS[new])


@pytest.mark.parametrize(
    ("trained", "new"),
    [(LONG, ["1:15"]), (["7:00:00", *LONG[1:]], MINUTES), (["7:00:00", *LONG[1:]], MIXED)],
)
def test_new_clocks_of_two_parts_that_do_not_fit_are_refused(trained, new):
    with pytest.raises(TableError, match="h:mm or mm:ss"):
        fit({"x": trained}).predict({"x": new})


def test_an_exposure_is_checked_too():
    model = TableModel(exposure="x", settings={"alpha": 1}, cv=2)
    model.fit({"x": MINUTES, "z": SECONDS % 7}, SECONDS % 5)
    with pytest.raises(TableError, match="h:mm or mm:ss"):
        model.predict({"x": LONG, "z": SECONDS % 7})


def test_times_of_day_may_gain_or_lose_their_seconds():
    minutes = SECONDS // 4
    short = [f"{k // 60}:{k % 60:02}" for k in minutes]
    long = [f"{each}:00" for each in short]
    for trained, new in ((short, long), (long, short)):
        np.testing.assert_allclose(fit({"x": trained}, minutes).predict({"x": new}), minutes, 1e-4)


def test_a_model_with_no_unit_converts_nothing():
    model = fit({"x": SECONDS})
    assert model.encoders_[0].notation == PLAIN  # Version 1 files are given this one.
    np.testing.assert_allclose(model.predict(STORED), SECONDS, 1e-4)
    np.testing.assert_allclose(model.predict({"x": LONG}), model.predict({"x": SECONDS / 3600}))


def test_files_must_agree_on_how_durations_are_stored(tmp_path):
    STORED.to_parquet(tmp_path / "part1")
    (tmp_path / "part2").write_text("\n".join(["x", *LONG]))
    with pytest.raises(TableError, match="durations in some of the files"):
        read_table(tmp_path / "part*")
