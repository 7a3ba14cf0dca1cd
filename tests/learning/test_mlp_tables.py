"""The tabular network."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from separatrix.table import Column, Table
from separatrix.wire.lists import string_column
from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.features.factory import fit_encoder
from separatrix_server.learning.catalog import restore_model
from separatrix_server.learning.contract import HeldRows
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.schema import ColumnSchema, Schema
from separatrix_server.learning.solvers.neural import trainer
from separatrix_server.numerics import threads
from tests.learning.fits import fit, labels, matrix, probabilities, start

ONE = {"tabular": True, "networks": 1}


def noisy(rows, seed=0):
    """The class follows the small difference of two columns. A third has outliers."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    chance = expit(2 * x[:, 1])
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]
    x[::97, 2] = 1e15
    return x, (rng.random(rows) < chance).astype(np.int32), chance


def loss_of(model, x, y):
    return log_loss(y, probabilities(model, x))


def test_scores_follow_from_the_stored_arrays_as_documented():
    x, y, _ = noisy(300)
    model = fit("mlp", x, y, {"tabular": True, "networks": 2, "max_epochs": 3}).model
    own = model.arrays
    z = np.clip((x[:, own["columns"]] - own["centers"]) * own["scales"], -1e12, 1e12)
    z = np.hstack([z, z @ own["mixing"][:, :-1].T + own["mixing"][:, -1]])
    lows, slopes, means = own["pieces"]
    pieces = np.clip((z[:, own["sources"]] - lows) * slopes, 0, 1) - means
    scores = []
    for prefix in ("", "network_1_"):
        out = np.hstack([z / np.sqrt(1 + (z / 3) ** 2), pieces])
        for layer in range(4):
            out = np.maximum(out, 0) if layer else out
            out = out @ own[f"{prefix}weights_{layer}"] + own[f"{prefix}bias_{layer}"]
        scores.append(out)
    ours = model.decide(matrix(x)).scores
    np.testing.assert_allclose(ours, np.mean(scores, axis=0), atol=1e-3)
    np.testing.assert_equal(model.decide(matrix(x[200:201])).scores, ours[200:201])


def test_it_nears_the_best_loss_despite_noise_outliers_and_nearly_equal_columns():
    x, y, _ = noisy(2000)
    new_x, new_y, chance = noisy(4000, seed=1)
    outcome = fit("mlp", x, y, ONE)
    assert outcome.stop_reason == "early_stopping"
    assert loss_of(outcome.model, new_x, new_y) < log_loss(new_y, chance) + 0.04


def test_the_weights_are_those_of_the_best_epoch_on_the_given_held_rows():
    x, y, _ = noisy(700)
    held, log = HeldRows(matrix(x[500:]), y[500:], np.ones(200)), []
    outcome = fit("mlp", x[:500], y[:500], {"tabular": True}, held=held, log=log)
    losses = [report.metrics["holdout_loss"] for report in log]
    assert outcome.metrics["epochs"] == np.argmin(losses) + 1 < len(losses)
    assert loss_of(outcome.model, x[500:], y[500:]) == pytest.approx(min(losses), abs=1e-5)
    assert "network_1_bias_0" not in outcome.model.arrays


def test_the_best_epoch_goes_by_the_metric_that_the_caller_named():
    x, y, _ = noisy(700)
    held, log = HeldRows(matrix(x[500:]), y[500:], np.ones(200)), []
    outcome = fit(
        "mlp", x[:500], y[:500], ONE, held=held, log=log, metric=Metric("auc", named=True)
    )
    found = roc_auc_score(y[500:], probabilities(outcome.model, x[500:])[:, 1])
    assert found == pytest.approx(max(report.metrics["holdout_auc"] for report in log), abs=1e-4)
    assert outcome.metrics["holdout_auc"] == pytest.approx(found, abs=1e-4)


def test_with_a_time_column_it_stops_on_the_latest_rows():
    x, y, _ = noisy(600)
    y[510:] = 1 - y[510:]
    splitter = Splitter(y, 0, times=np.arange(600.0))
    outcome = fit("mlp", x, y, ONE, given_splitter=splitter)
    assert outcome.metrics["holdout_loss"] == pytest.approx(
        loss_of(outcome.model, x[510:], y[510:]), abs=1e-5
    )


def test_given_parameters_are_honoured_and_snapshots_stand_still():
    x, y, _ = noisy(300)
    params = ONE | {"hidden": [9], "learning_rate": 0.002, "max_epochs": 2, "activation": "tanh"}
    outcome = fit("mlp", x, y, params)
    assert (outcome.stop_reason, outcome.metrics["learning_rate"]) == ("iteration_limit", 0.002)
    assert outcome.model.arrays["weights_1"].shape == (9, 2)
    models = [step.snapshot() for step in start("mlp", x, y, params) if step.checkpoint]
    first = fit("mlp", x, y, params | {"max_epochs": 1}).model
    np.testing.assert_equal(models[0].arrays, first.arrays)


def test_rows_too_few_to_hold_any_are_all_learned():
    x = np.array([[0.0], [1.0]])
    assert labels(fit("mlp", x, [0, 1], ONE).model, x).tolist() == [0, 1]


@pytest.mark.parametrize("algorithm", ["mlp", "gradient_boosting"])
def test_a_few_rows_of_noise_give_no_confident_answers(algorithm):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(1040, 5)), np.arange(1040) % 2
    schema = Schema(tuple(ColumnSchema(name, "number", 1) for name in "abcde"))
    model = fit(algorithm, x[:40], y[:40], schema=schema).model
    assert loss_of(model, x[40:], y[40:]) < 1.25 * np.log(2)


def test_the_values_of_a_large_category_are_learned_from_sparse_rows():
    rng = np.random.default_rng(0)
    codes = np.append(rng.integers(1200, size=9000), np.arange(1200, 1700))
    y = codes % 2
    table = Table((string_column("shop", [f"s{code}" for code in codes]),))
    encoder, x, _ = fit_encoder(table, None, EncodingOptions(columns={"shop": "category"}))
    model = fit("mlp", x, y, {"networks": 1, "max_epochs": 10}, schema=encoder.schema).model
    assert len(model.arrays["weights_0"]) == (np.bincount(codes) > 1).sum()
    assert np.mean(model.decide(x).labels[:9000] == y[:9000]) > 0.95


@pytest.mark.parametrize(
    "params",
    [
        {"networks": 3},
        {"networks": 1, "hidden": [200, 200], "batch_size": 450},
        {"tabular": False, "hidden": [200, 200], "batch_size": 2000},
    ],
)
def test_the_model_does_not_depend_on_the_number_of_cores(params, monkeypatch):
    x, y, _ = noisy(2100)
    shops = string_column("shop", [f"s{row % 70}" for row in range(2100)])
    table = Table((shops, *(Column(f"n{at}", "number", x[:, at].copy()) for at in range(5))))
    encoder, x, _ = fit_encoder(table, None, EncodingOptions())
    params = params | {"max_epochs": 2}
    with threads.single_threaded():
        alone = fit("mlp", x, y, params, schema=encoder.schema).model
    monkeypatch.setattr(trainer, "thread_count", lambda: 3)
    np.testing.assert_equal(
        fit("mlp", x, y, params, schema=encoder.schema).model.arrays, alone.arrays
    )


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("sources", lambda array: array + 6),
        ("sources", lambda array: array - 1),
        ("pieces", lambda array: array[:, 1:]),
        ("mixing", lambda array: np.hstack([array, array])),
        ("mixing", lambda array: array[:, :0]),
        ("network_1_weights_2", lambda array: array[1:]),
    ],
)
def test_a_damaged_model_is_refused(name, damage):
    x, y, _ = noisy(120)
    model = fit("mlp", x, y, {"tabular": True, "networks": 2, "max_epochs": 1}).model
    model.check(5, 2)
    arrays = model.arrays | {name: damage(model.arrays[name])}
    with pytest.raises(InvalidInput):
        restore_model("network", arrays, model.settings).check(5, 2)


def test_a_table_of_every_type_is_learned_and_explained(client):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=600)
    rows = pd.DataFrame(
        {
            "dose": dose,
            "age": np.where(rng.random(600) < 0.2, np.nan, rng.normal(size=600)),
            "ward": rng.choice([f"w{ward}" for ward in range(20)], 600),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=600), "D"),
            "note": rng.choice(["slept well all night", "ate a little lunch"], 600),
            "scan": rng.normal(size=(600, 3)).tolist(),
        }
    )
    y = np.where(np.abs(dose) > 0.7, "harm", "safe")
    client.train("network-doses", rows[:450], y[:450], "mlp", columns={"note": "text"})
    assert np.mean(client.predict("network-doses", rows[450:]) == y[450:]) > 0.88
    why = client.explain("network-doses", rows[450:470])
    np.testing.assert_allclose(why.base + why.contributions.sum(1), why.scores, atol=1e-4)
    assert why.columns[np.abs(why.contributions).mean(axis=0).argmax()] == "dose"
