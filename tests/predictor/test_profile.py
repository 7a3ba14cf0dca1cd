"""A profile's histograms, its counts, its stored form and the statistics on them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency
from sklearn.linear_model import LogisticRegression

from separatrix.wire.chunks import to_rows
from separatrix_server.app.monitoring.drift.assessment import assess
from separatrix_server.app.monitoring.drift.effects import share_change
from separatrix_server.errors import InvalidInput
from separatrix_server.learning.solvers.glm.leave_one_out import left_out_probabilities
from separatrix_server.learning.solvers.glm.objective import Penalty
from separatrix_server.numerics.arrays import as_matrix
from separatrix_server.predictor.files import checksum_of, pack, read_export, reading, unpack
from separatrix_server.predictor.profile.counting import count
from separatrix_server.predictor.profile.histograms import BINS, GAPS, fit_edges, histograms
from tests.learning.fits import fit, problem
from tests.synthetic import orders, points

NEW = orders(500, 1)[0]


@pytest.fixture(scope="module")
def stored(client, tmp_path_factory):
    types = {"town": "category", "note": "text"}
    client.train("profiled", *orders(600, 0), scale="standard", columns=types, calibrate=True)
    return read_export(client.export_model("profiled", tmp_path_factory.mktemp("profile") / "m"))


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=60))
def test_a_histogram_is_numpys_and_its_own_values_are_in_range(cells):
    values = np.array([cells])
    edges, _ = fit_edges(values)
    counts, known = histograms(values, edges)[0], values[~np.isnan(values)]
    assert np.isfinite(counts).all() and counts[GAPS] == len(cells) - len(known)
    assert (counts[:BINS] == np.bincount(np.digitize(known, edges[0]), minlength=BINS)).all()
    assert counts[0] == 0 and counts[BINS - 1] == (known == np.finfo(float).max).sum()


def test_values_sent_as_float32_keep_their_bins():
    values = np.random.default_rng(0).choice([-0.3, 0.0, 0.1, 0.7, 1e-5], (1, 300))
    edges, _ = fit_edges(values)
    assert (histograms(values.astype(np.float32), edges) == histograms(values, edges)).all()


def test_counts_add_up_whatever_the_batches(stored):
    predictor, table = stored[0], NEW[:60].assign(plan=NEW["plan"].mask(NEW["paid"]))
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    records[3]["rate"] = str(records[3]["rate"])
    singles = [to_rows([record]) for record in records]
    answers = [predictor.answer(row, probabilities=True) for row in singles]
    whole = count(predictor, [to_rows(table)])
    assert whole.shape == (predictor.profile.size,) and whole[0] == 60
    np.testing.assert_allclose(count(predictor, singles, answers), whole)
    np.testing.assert_allclose(sum(count(predictor, [row]) for row in singles), whole)


def test_counts_do_not_give_a_value_away(stored):
    one, other = (count(stored[0], [to_rows(NEW[:1].assign(income=v))]) for v in (1000.0, 1050.0))
    assert (stored[0].profile.split(one)[2] == stored[0].profile.split(other)[2]).all()


def test_a_change_is_clear_where_the_g_test_says():
    table = [[30, 970], [40, 360]]
    ratio = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic / 2
    assert share_change(30, 1000, 40, 400, ratio - 0.01).is_clear
    assert not share_change(30, 1000, 40, 400, ratio + 0.01).is_clear


def test_no_number_of_rows_or_columns_raises_a_false_alarm(client, name, tmp_path):
    client.train(name, *points(600, 0, width=500), "nearest_centroid")
    predictor, _ = read_export(client.export_model(name, tmp_path / name))
    x = points(5000, 1, width=500)[0]
    for rows, sampled in ((30, 30), (200, 200), (5000, 1e7)):
        assert not assess(predictor, count(predictor, [as_matrix(x[:rows])]), sampled, None).drifted
    x[:, 77] *= 2.2
    found = assess(predictor, count(predictor, [as_matrix(x[:500])]), 500, None)
    assert found.drifted == ["column 77"]


def test_a_gross_change_in_an_unused_column_is_named_after_the_important_ones(stored):
    predictor, importances = stored[0], (np.array([0, 1]), np.array([0.7, 0.3]))  # rate and income
    changed = NEW.assign(age=NEW["age"] * 100, rate=NEW["rate"] + 3, paid=NEW["paid"].cummax())
    mild = changed.assign(paid=NEW["paid"] | (np.arange(len(NEW)) % 2 == 0))
    for rows, expected in ((changed, ["rate", "age", "paid"]), (mild, ["rate", "age"])):
        counts = count(predictor, [to_rows(rows)])
        assert assess(predictor, counts, 1e6, importances).drifted == expected
    assert "paid" in assess(predictor, counts, 1e6, (np.array([6]), np.ones(1))).drifted


def test_left_out_probabilities_are_near_those_of_refits():
    x, y = points(200, 0, width=12)
    model, rows = fit("logistic", x, y).model, np.arange(200)
    found = left_out_probabilities(problem(x, y), model, Penalty(0, 1), rows, as_matrix(x))
    refits = [LogisticRegression().fit(x[rows != row], y[rows != row]) for row in range(25)]
    exact = np.vstack([refit.predict_proba(x[[row]]) for row, refit in enumerate(refits)])
    own = model.probabilities(model.decide(as_matrix(x[:25])).scores)
    assert np.abs(found[:25] - exact).mean() < np.abs(own - exact).mean() / 3


def _forgeries(arrays):
    for name, array in arrays.items():
        if name.startswith("profile."):
            yield {other: own for other, own in arrays.items() if other != name}
            huge = np.finfo(array.dtype).max if array.dtype.kind == "f" else 127
            for forged in (
                array[1:],
                array[None],
                array[::-1],
                -array,
                0 * array,
                0 * array + huge,
            ):
                yield arrays | {name: np.ascontiguousarray(forged)}
    manifest = json.loads(arrays["manifest"].tobytes())
    for key in manifest["profile"]:
        for value in (None, "rough", -1, 0.0, 1e300):
            forged = manifest | {"profile": manifest["profile"] | {key: value}}
            yield arrays | {"manifest": np.frombuffer(json.dumps(forged).encode(), np.uint8)}


def test_a_forged_profile_is_refused_or_is_harmless(stored):
    (arrays, metadata), rows, refused = pack(*stored), to_rows(NEW[:40]), 0
    for forged in _forgeries(arrays):
        try:
            with reading():
                predictor, _ = unpack(forged, metadata | {"sha256": checksum_of(forged)})
        except InvalidInput:
            refused += 1
            continue
        found = assess(predictor, count(predictor, [rows]), 1000, None)
        assert all(0 <= drift.effect <= 1 for drift in found.columns)
    assert refused > 50
