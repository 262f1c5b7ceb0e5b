"""Generated tables for the examples, so that they run with no download."""

import numpy as np
import pandas as pd


def loans(rows=3000):
    random = np.random.default_rng(1)
    income, debt = random.lognormal(10.6, 0.4, rows).round(-2), random.beta(2, 5, rows).round(2)
    home, late = random.choice(["own", "rent", "mortgage"], rows), random.poisson(0.4, rows)
    risk = 5 * debt + 0.8 * late - income / 40_000 + 0.5 * (home == "rent") - 2.4
    is_bad = risk + random.logistic(size=rows) > 0
    columns = {"income": income, "debt share": debt, "home": home, "late payments": late}
    return pd.DataFrame(columns | {"defaulted": np.where(is_bad, "yes", "no")})


def messages(rows=1500):
    random = np.random.default_rng(2)
    shared = ["the", "you", "a", "to", "now", "call", "today", "your", "for", "is"]
    own = {
        "spam": ["win", "free", "prize", "claim", "urgent", "cash", "offer"],
        "ham": ["lunch", "home", "sorry", "later", "meeting", "mum", "train"],
    }
    labels = random.choice(["ham", "spam"], rows, p=[0.85, 0.15])
    texts = [" ".join(random.choice(shared + own[label], 7)) for label in labels]
    return pd.DataFrame({"text": texts, "label": labels})


def customers(rows=2000):
    random = np.random.default_rng(3)
    months, fee = random.integers(1, 72, rows), random.uniform(20, 110, rows).round(2)
    contract = random.choice(["monthly", "one year", "two years"], rows)
    pull = 1.6 * (contract == "monthly") - months / 25 + fee / 50 - 1.9
    left = np.where(pull + random.logistic(size=rows) > 0, "Yes", "No")
    names = [f"C{number:05}" for number in range(rows)]
    return pd.DataFrame(
        {"customer id": names, "months": months, "fee": fee, "contract": contract, "churn": left}
    )


def houses(rows=800):
    random = np.random.default_rng(4)
    area, age = random.normal(120, 30, rows).round(), random.integers(0, 90, rows)
    district = random.choice(["centre", "river", "suburb"], rows)
    price = 2400 * area - 600 * age + 45_000 * (district == "river") + random.normal(5e4, 2e4, rows)
    return pd.DataFrame({"area": area, "age": age, "district": district, "price": price.round(-2)})
