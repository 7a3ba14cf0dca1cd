"""A blend that is built here from trained versions, so that its members and weights are known."""

import json

import httpx
import numpy as np
import pytest
from scipy.special import softmax

from separatrix import FailedPrecondition, InvalidArgument
from separatrix.wire.params import encode_algorithm
from separatrix_server.errors import InvalidInput, NotPossible
from separatrix_server.predictor.blend import Blend
from separatrix_server.predictor.files import checksum_of, pack, read_export, write_arrays
from separatrix_server.predictor.stages import Encode
from tests.textbook import blobs

X, Y = blobs(90, 2, distance=1.0)
LABELS = np.array(["a", "b", "c"])[Y]
TABLE = {"u": X[:, 0].tolist(), "v": X[:, 1].tolist(), "wood": ["oak", "oak", "elm"] * 30}
ASKED = {"u": [None, *X[1:, 1]], "v": X[:, 0].tolist(), "wood": ["yew", "oak", "elm"] * 30}
WEIGHTS = np.array([0.7, 0.2, 0.4])
MEMBERS = {
    "knn": {"scale": "minmax", "columns": {"wood": "ignore"}},
    "logistic": {"scale": "standard"},
    "lda": {},
}


@pytest.fixture(scope="module")
def trained(client, tmp_path_factory):
    """Each member's predictor and record. None of them learns the declared class "d"."""
    folder, found = tmp_path_factory.mktemp("members"), {}
    for algorithm, options in (MEMBERS | {"perceptron": {}}).items():
        name = f"member-{algorithm}"
        client.train(name, TABLE, LABELS, algorithm, classes=[*"abcd"], **options)
        found[algorithm] = read_export(client.export_model(name, folder / name))
    found["knn"][1].algorithm.CopyFrom(encode_algorithm("auto", {}))
    return found


@pytest.fixture
def write(trained, tmp_path):
    def written(predictor=None, change=lambda manifest, arrays: None):
        predictor = predictor or Blend([trained[name][0] for name in MEMBERS], WEIGHTS)
        arrays, metadata = pack(predictor, trained["knn"][1])
        manifest = json.loads(arrays["manifest"].tobytes())
        change(manifest, arrays)
        arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
        write_arrays(tmp_path / "blend", arrays, metadata | {"sha256": checksum_of(arrays)})
        return tmp_path / "blend"

    return written


def pooled(client, rows, names=MEMBERS, weights=WEIGHTS):
    each = np.array([client.predict_proba(f"member-{name}", rows)[:, :3] for name in names])
    logs = np.log(np.maximum(each, 2.0**-52))
    return np.pad(softmax(np.tensordot(weights, logs, 1), axis=1), [(0, 0), (0, 1)])


def test_it_is_imported_served_evaluated_and_exported(client, name, write, tmp_path):
    model = client.import_model(write(), name)
    assert [(c.type, c.features) for c in model.columns] == [("number", 3)] * 2 + [("category", 4)]
    expected, answer = pooled(client, ASKED), client.classify(name, ASKED, probabilities=True)
    np.testing.assert_allclose(answer.probabilities, expected, rtol=1e-9)
    assert answer.labels.tolist() == np.array([*"abcd"])[expected.argmax(axis=1)].tolist()
    assert (answer.filled, answer.unseen) == (1, 30)
    metrics = client.evaluate(name, ASKED, LABELS).metrics
    assert metrics["accuracy"] == pytest.approx(np.mean(expected.argmax(axis=1) == Y))
    given = np.maximum(expected[np.arange(len(Y)), Y], 2.0**-52)
    assert metrics["log_loss"] == pytest.approx(-np.log(given).mean())
    copy = client.import_model(client.export_model(name, tmp_path / "copy"))
    assert np.array_equal(client.predict_proba(copy, ASKED), answer.probabilities)
    lda = client.model("member-lda").arrays["weights"]
    assert np.array_equal(model.arrays["members.2.weights"], lda)
    with pytest.raises(FailedPrecondition, match="cannot be updated"):
        client.update(name, TABLE, LABELS)
    with pytest.raises(FailedPrecondition, match="projection"):
        client.transform(name, TABLE)


def test_the_dashboard_has_its_categories_and_no_weights(server, client, name, write):
    client.import_model(write(), name)
    features = httpx.get(f"{server.http_url}/api/versions/{name}/features", trust_env=False)
    assert features.json() == {"heaviest": None, "choices": [[], [], ["elm", "oak"]]}


def test_blends_nest_and_their_members_can_share_an_encoding(client, name, trained, write):
    lda, logistic = trained["lda"][0], trained["logistic"][0]
    twice = Encode(lda.encoder, Blend([lda.then, lda.then], np.array([0.25, 0.75])))
    client.import_model(write(Blend([twice, logistic], WEIGHTS[:2])), name)
    expected = pooled(client, ASKED, ["lda", "logistic"], WEIGHTS[:2])
    np.testing.assert_allclose(client.predict_proba(name, ASKED), expected, rtol=1e-9)


@pytest.mark.parametrize("weights", [[1.0, 1.0], [1, -1.0, 1], [0.0] * 3, [1, np.nan, 1], [1] * 3])
def test_bad_weights_are_refused(client, write, weights):
    path = write(change=lambda _, arrays: arrays.update(weights=np.array(weights)))
    with pytest.raises(InvalidArgument, match="weight"):
        client.import_model(path)


def test_a_member_needs_probabilities_the_same_columns_and_an_encoding(trained, write):
    with pytest.raises(InvalidInput, match="with probabilities"):
        Blend([trained["lda"][0], trained["perceptron"][0]], WEIGHTS[:2])

    def rename(manifest, _):
        manifest["members"][1]["encoder"]["columns"][0]["name"] = "w"

    def unwrap(manifest, _):
        manifest["members"][1] = manifest["members"][1]["then"]

    for change, words in [(rename, "same columns"), (unwrap, "one encoding")]:
        with pytest.raises(InvalidInput, match=words):
            read_export(write(change=change))


def test_depth_and_size_are_bounded(trained, write):
    deep = member = trained["lda"][0]
    for _ in range(7):
        deep = Blend([deep], np.ones(1))
    for predictor in (deep, Blend([member] * 128, np.ones(128))):
        with pytest.raises(InvalidInput, match="over 256 stages, or over 8 levels"):
            read_export(write(predictor))


def test_a_stage_of_a_later_release_is_refused_by_name(write):
    with pytest.raises(NotPossible, match="'rerank', from a newer release"):
        read_export(write(change=lambda manifest, _: manifest.update(stage="rerank")))
