"""A small generated table, and ways to save it."""

import csv
import io

import numpy as np
import pandas as pd


def churn_rows(count=400):
    random = np.random.default_rng(0)
    spend, plan = (
        random.lognormal(7, 1, count).round(2),
        random.choice(["Básic", "Plus", "Pro"], count),
    )
    left = random.logistic(size=count) + 2 * (plan == "Pro") + spend / 800 > 3
    cells = zip(range(count), spend, plan, left, strict=True)
    return [["id", "Spend", "Plan", "Left"]] + [
        [f"c{i}", " " if i % 50 == 7 else str(amount), name, "Yes" if gone else "No"]
        for i, amount, name, gone in cells
    ]


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def change(rows, column, how, lines=slice(1, None)):
    rows = [list(row) for row in rows]
    for row in rows[lines]:
        row[column] = how(row[column])
    return rows


def customers(count=400, seed=0):
    """A frame with a column of each kind; whether each customer left; and what each spent."""
    random = np.random.default_rng(seed)
    age, plan = (
        random.normal(45, 12, count).round(1),
        random.choice(["Básic", "O'Neil", "Pro"], count),
    )
    mood = random.choice(["awful", "fine", "great"], count)
    words = random.choice([f"{a}{b}" for a in "bcdfg" for b in ("at", "in", "og")], (count, 4))
    frame = pd.DataFrame(
        {
            "row": np.arange(count),
            "code": [f"c{number}" for number in random.permutation(count)],
            "age": np.where(random.random(count) < 0.05, np.nan, age),
            "plan": plan,
            "member": random.random(count) < 0.4,
            "joined": pd.Timestamp("2019-01-01")
            + pd.to_timedelta(random.integers(1200, size=count), "D"),
            "comment": [" ".join([*row, how]) for row, how in zip(words, mood, strict=True)],
            "country": "FR",
        }
    )
    pull = (age - 45) / 8 + 3 * (plan == "Pro") + 3 * (mood == "awful") - 3
    left = pd.Series(np.where(pull + random.logistic(size=count) > 0, "Yes", "No"))
    return frame, left, pd.Series(100 + 2 * age + 50 * (plan == "Pro") + random.normal(0, 4, count))
