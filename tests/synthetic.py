"""Random rows with labels, for the tests of monitoring. A new seed gives new rows like them."""

import numpy as np
import pandas as pd
from scipy.special import expit

WORDS = ["order", "parcel", "refund", "broken", "invoice", "late", "please", "my", "the", "again"]


def orders(count, seed):
    """A table with each type of column. Only `rate`, `income` and `plan` tell."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "rate": random.uniform(4, 20, count).round(1),
            "income": random.lognormal(3, 0.5, count),
            "bonus": random.lognormal(0, 1, count) * (random.random(count) < 0.1),
            "age": np.where(random.random(count) < 0.1, np.nan, random.integers(18, 80, count)),
            "plan": random.choice(["basic", "plus", "pro"], count, p=[0.6, 0.3, 0.1]),
            "town": [f"town {n}" for n in random.zipf(1.3, count) % 5000],
            "paid": random.random(count) < 0.7,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, count), "D"),
            "note": [" ".join(words) for words in random.choice(WORDS, (count, 5))],
            "place": (random.normal(size=(count, 6)) + 1).tolist(),
        }
    )
    odds = (rows["rate"] - 14) / 3 - np.log(rows["income"]) + 3 + (rows["plan"] == "plus")
    return rows, np.where(random.random(count) < expit(odds), "bad", "good")


def points(count, seed, width=4):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, width))
    return x, (random.random(count) < expit(2 * x[:, 0] + x[:, 1] * x[:, 2] - 1.5)).astype(int)


def loans(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "rate": random.normal(12, 3, count),
            "income": random.lognormal(10, 0.5, count),
            "home": random.choice(["own", "rent", "other"], count),
        }
    )
    risk = (frame.rate - 12) / 2 + (frame.home == "rent") + random.logistic(size=count)
    return frame, np.where(risk > 1, "bad", "good")
