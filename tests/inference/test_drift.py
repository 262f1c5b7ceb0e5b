import numpy as np
import pandas as pd
import pytest

from separatrix import TableModel
from separatrix.inference.drift import Drift
from separatrix.io.frames import as_table


def customers(count, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "tenure": random.integers(0, 72, count),
            "gain": random.lognormal(5, 1, count) * (random.random(count) < 0.1),
            "age": np.where(random.random(count) < 0.2, np.nan, random.normal(40, 9, count)),
            "plan": random.choice(["Basic", "Pro"], count, p=[0.7, 0.3]),
            "town": [f"t{k}" for k in random.zipf(1.6, count)],
            "joined": np.datetime64("2020-01-01") + random.integers(0, 900, count),
            "remark": [
                " ".join(random.choice(["so", "very", "good", "bad"], 9)) for _ in range(count)
            ],
        }
    )


TRAINING = customers(1000, 0)


@pytest.fixture(scope="module", params=["ridge", "ols"])
def model(request):
    y = TRAINING["tenure"] + np.sin(np.arange(1000))
    return TableModel(request.param, cv=2, types={"remark": "text"}).fit(TRAINING, y)


def notes(model, *frames):
    whole = Drift(model)
    for frame in frames:
        (part := Drift(model)).watch(as_table(frame))
        whole.add(part)
    return whole.notes()


@pytest.mark.parametrize("count", [1, 10, 300, 5000])
def test_rows_like_the_training_rows_get_no_note(model, count):
    assert not [note for seed in range(1, 16) for note in notes(model, customers(count, seed))]
    later = TRAINING.assign(joined=TRAINING["joined"] + pd.Timedelta(days=400))
    assert not notes(model, TRAINING, later)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("tenure", lambda cells: 30 * cells, "far out (0 to 2,130, against 0 to 71"),
        ("tenure", lambda cells: cells / 12, "its values are lower"),
        ("tenure", lambda cells: cells.where(cells.index > 5, -9999), "6 of 400 values are far"),
        ("tenure", lambda cells: cells.where(cells.index > 0), "1 of 400 values are missing"),
        ("gain", lambda cells: 100 * cells, "far out"),
        ("age", lambda cells: "", "100% of its values are missing, against"),
        ("plan", lambda cells: cells.where(cells.index > 1, "Gold"), "rare levels: 'Gold'"),
        ("plan", lambda cells: "", "'(empty)'"),
        ("plan", lambda cells: "Pro", "100% of it is 'Pro'"),
        ("town", lambda cells: cells.where(cells.index > 40, "Paris"), "levels: 'Paris'"),
        ("joined", lambda cells: "1970-01-01", "1970-01-01, against 2020-01"),
        ("remark", lambda cells: "muy bien", "no known word"),
    ],
)
def test_a_changed_column_is_named_however_the_rows_are_batched(model, name, change, words):
    frame = customers(400, 1)
    frame[name] = change(frame[name])
    (note,) = notes(model, frame)
    assert note.startswith(f"Column {name!r} is unlike training")
    assert words in note
    assert words in notes(model, frame[:150], frame[150:])[0]
