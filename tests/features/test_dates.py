"""Dates, as features that still hold after the training period."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

from separatrix.table import Column
from separatrix_server.errors import InvalidInput
from separatrix_server.numerics.arrays import dense
from tests.features.frames import fit, reloaded, table

DAY = 86_400
TREES = ("gaps", "categories")


def dates(seconds):
    return table(Column("at", "date", np.array(seconds, float)))


def events(start, days, seed):
    """Times, the true chance at each, which is high at night and at weekends, and labels."""
    rng = np.random.default_rng(seed)
    times = pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, days * DAY, 3000), "s")
    chance = 0.1 + 0.5 * ((times.hour >= 22) | (times.hour < 5)) + 0.3 * (times.day_of_week >= 5)
    return pd.DataFrame({"at": times}), chance, rng.random(len(times)) < chance


@pytest.mark.parametrize("algorithm", ["logistic", "gradient_boosting"])
def test_a_daily_rhythm_still_holds_in_later_months(client, name, algorithm):
    rows, _, y = events("2024-01-01", 120, 0)
    client.train(name, rows, y, algorithm)
    later, chance, truth = events("2024-07-01", 60, 1)
    found = roc_auc_score(truth, client.predict_proba(name, later)[:, 1])
    assert found > roc_auc_score(truth, chance) - 0.03


@pytest.mark.parametrize("algorithm", ["logistic", "gradient_boosting"])
def test_a_time_decides_within_the_training_period_and_not_beyond(client, name, algorithm):
    days = pd.date_range("2024-01-01", periods=120).repeat(10)
    client.train(name, {"day": days}, days >= "2024-04-01", algorithm)
    asked = {"day": ["2024-01-08", "2024-04-22", "2024-07-01", "2044-03-07"]}  # Mondays
    early, late, soon, far = client.predict_proba(name, asked)[:, 1]
    assert early < 0.1 and late > 0.9 and soon == far < 0.5


def test_the_calendar_agrees_with_pandas():
    seconds = np.random.default_rng(0).integers(-4 * 10**9, 8 * 10**9, 2000)
    encoder, x, _ = fit(dates(seconds), takes=TREES)
    assert encoder.schema.feature_names()[1:] == [
        "at hour",
        "at weekday",
        "at day of month",
        "at month",
    ]
    times = pd.to_datetime(seconds, unit="s")
    assert_array_equal(x[:, 1:].T, [times.hour, times.day_of_week, times.day - 1, times.month - 1])


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        (3600, 10, []),
        (3600, 48, ["hour"]),
        (DAY, 40, ["weekday"]),
        (7 * DAY, 60, ["day of month", "month"]),
    ],
)
def test_only_cycles_that_training_goes_round_are_features(step, count, cycles):
    encoder = fit(dates(np.arange(count) * step), takes=TREES)[0]
    assert list(encoder.schema.columns[0].parts) == ["", *cycles]


@given(
    st.lists(st.floats(allow_infinity=False), min_size=17, max_size=17),
    st.sampled_from([(), TREES]),
)
def test_any_time_has_the_same_bounded_features_alone_and_in_a_batch(seconds, takes):
    trained = np.append(np.random.default_rng(0).uniform(0, 800 * DAY, 150), np.nan)
    encoder = fit(dates(trained), takes=takes)[0]
    rows, loaded = dates(seconds), reloaded(encoder)
    batch = dense(encoder.encode(rows).x)
    assert_array_equal(np.vstack([loaded.encode(rows[i : i + 1]).x for i in range(17)]), batch)
    assert not ((batch < -1) | (batch > 30)).any()


def test_an_infinite_time_is_refused():
    encoder = fit(dates([0, 9 * DAY]))[0]
    for copies in 1, 20:
        with pytest.raises(InvalidInput, match=r"row 0, column 'at'.*infinite"):
            encoder.encode(dates([np.inf] * copies))
