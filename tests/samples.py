"""A small generated table, and ways to save it."""

import csv
import io

import numpy as np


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
