"""Training and predicting with pretrained text encoders, through a real server."""

import numpy as np
import pytest
from onnx import helper

import separatrix
from separatrix_server.learning.catalog import algorithm_names, find_algorithm
from tests import tiny_encoders as tiny
from tests.service.encoders.common import NEW_X, NEW_Y, TEXT, X, Y, refusal


def stored_vectors(client, name, texts):
    """The encoder's unit vectors, as a centroid for each text shows them."""
    text = {"encoder": name, "max_terms": 0}
    labels = [f"class {number}" for number in range(len(texts))]
    model = client.train(name, {"text": texts}, labels, "nearest_centroid", text=text, **TEXT)
    return unit(model.arrays["centroids"])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def encoding_steps(client, model):
    return [s for s in client.job(model.job_id).iterations() if s.part.startswith("encoding")]


def test_an_encoder_knows_words_that_the_training_rows_lack(client, name, shared):
    model = client.train(name, X, Y, **shared)
    answer = client.classify(name, NEW_X)
    assert answer.labels.tolist() == NEW_Y
    assert model.encoders == ["tiny"]
    assert model.feature_names[-1] == f"text[{tiny.WIDTH - 1}]"


def test_only_a_blank_text_is_unreadable_with_an_encoder(client, name, shared):
    client.train(name, X, Y, **shared)
    for copies in 1, 20:
        answer = client.classify(name, {"text": ["zzzq", " ", ""] * copies})
        assert answer.unsure.tolist() == [False, True, True] * copies


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm", [a for a in algorithm_names() if find_algorithm(a).target == "classes"]
)
def test_every_algorithm_takes_the_vectors_and_its_reasons_add_up(client, name, shared, algorithm):
    client.train(name, X, Y, algorithm, **shared)
    assert np.mean(client.predict(name, X) == Y) > 0.9
    why = client.explain(name, {"text": NEW_X["text"][:3]})
    np.testing.assert_allclose(why.base + why.contributions.sum(1), why.scores, 1e-6, 1e-6)


@pytest.mark.parametrize("scale", ["none", "splines"])
def test_reasons_add_up_beside_other_columns(client, name, shared, scale):
    rows = X | {"size": np.arange(60) % 7}
    client.train(name, rows, Y, scale=scale, missing=["?"], **shared)
    why = client.explain(name, rows)
    assert why.columns == ["text", "size"]
    np.testing.assert_allclose(why.base + why.contributions.sum(1), why.scores, atol=1e-9)
    assert client.model(name).encoders == ["tiny"]


@pytest.mark.parametrize(
    ("files", "options", "pool"),
    [
        ({}, {}, lambda text: tiny.token_vectors(text).mean(0)),
        (
            {"1_Pooling/config.json": {"pooling_mode_max_tokens": True}},
            {},
            lambda text: tiny.token_vectors(text).max(0),
        ),
        (
            {"1_Pooling/config.json": {"pooling_mode": "max"}},
            {"pooling": "cls"},
            lambda text: tiny.token_vectors(text)[0] + tiny.token_vectors(text).mean(0),
        ),
        (
            {"config_sentence_transformers.json": {"prompts": {"query": "query "}}},
            {},
            lambda text: tiny.token_vectors(f"query {text}").mean(0),
        ),
        (
            {"1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False}},
            {"prefix": "query "},
            lambda text: tiny.token_vectors(text)[1:].mean(0),
        ),
        (
            {"sentence_bert_config.json": {"max_seq_length": 8}},
            {},
            lambda text: tiny.token_vectors(" ".join(text.split()[:6])).mean(0),
        ),
    ],
    ids=["mean", "max", "overruled", "prefix", "unpooled prefix", "long text"],
)
def test_a_models_configuration_is_honoured(client, name, tmp_path, files, options, pool):
    texts = ["my cat", "old fig is here", "the saw " * 9 + "dog"]
    # A first token has to depend on its text.
    model = tiny.graph(then=mixing_tokens() if options.get("pooling") == "cls" else ())
    client.add_encoder(name, tiny.write(tmp_path / "m", model, files), exact=True, **options)
    expected = unit(np.array([pool(text) for text in texts]))
    np.testing.assert_allclose(stored_vectors(client, name, texts), expected, atol=1e-5)


def mixing_tokens(axes=(1,)):
    """Nodes that add the mean over these axes to every token."""
    return [
        helper.make_node("ReduceMean", ["tokens"], ["mean"], axes=axes),
        helper.make_node("Add", ["tokens", "mean"], ["last_hidden_state"]),
    ]


@pytest.mark.parametrize("opset", [11, 18])
def test_rounding_to_eight_bits_hardly_changes_a_vector(client, name, tmp_path, opset):
    added = client.add_encoder(name, tiny.write(tmp_path / "m", tiny.graph(opset=opset)))
    texts = X["text"][:5]
    exact = unit(np.array([tiny.token_vectors(text).mean(0) for text in texts]))
    assert added.int8
    assert (stored_vectors(client, name, texts) * exact).sum(axis=1).min() > 0.999


@pytest.mark.parametrize("then", [(), mixing_tokens((0, 1))], ids=["plain", "mixes its batch"])
def test_a_rows_answer_does_not_depend_on_its_batch(client, name, tmp_path, then):
    client.add_encoder(name, tiny.write(tmp_path / "m", tiny.graph(then=then)))
    client.train(name, X, Y, text={"encoder": name}, **TEXT)
    alone = [client.predict_proba(name, {"text": [text]})[0] for text in X["text"][:8]]
    assert np.array_equal(client.predict_proba(name, X)[:8], alone)


def test_each_distinct_text_is_encoded_once_whatever_the_folds(client, name, shared):
    rows = {"text": X["text"] * 2}
    options = {"search": {"c": [1, 10]}, "calibrate": True, "validation": 0.2}
    model = client.train(name, rows, Y * 2, **options, **shared)
    last = encoding_steps(client, model)[-1]
    assert (last.iteration, last.metrics) == (len(set(X["text"])), {"encoded_share": 1.0})


@pytest.mark.slow
def test_auto_uses_the_encoder_and_can_replace_a_version_with_another(client, name, shared, own):
    client.train(name, X, Y, text={"encoder": name}, **TEXT)
    model = client.train(name, X, Y, "auto", time_budget=3, promote="if_better", **shared)
    assert model.encoders == ["tiny"]
    assert np.mean(client.predict(model, NEW_X) == NEW_Y) > 0.9
    parts = {step.part for step in encoding_steps(client, model)}
    assert parts == {"encoding text", "encoding text for the live version"}


def test_an_update_and_a_revision_keep_the_encoder(client, name, shared):
    client.train(name, X, Y, validation=0.3, **shared)
    updated = client.update(name, NEW_X, NEW_Y)
    assert encoding_steps(client, updated)[-1].iteration == len(set(NEW_X["text"]))
    revised = client.revise(f"{name}:1", abstain={"below": 0.5}, promote=False)
    assert updated.encoders == revised.encoders == ["tiny"]
    assert client.predict(updated, NEW_X).tolist() == NEW_Y


def test_a_column_can_have_its_own_encoder_or_none(client, name, shared):
    text = {"encoder": "tiny", "columns": {"subject": {"encoder": ""}}}
    model = client.train(name, X | {"subject": X["text"]}, Y, text=text, **TEXT)
    body, subject = model.columns
    assert body.features - subject.features == tiny.WIDTH


def test_an_encoder_that_no_column_needs_is_noted_and_not_held(client, name, own):
    model = client.train(name, [[0], [1]], ["a", "b"], text={"encoder": name})
    assert model.encoders == []
    assert any("was not used" in note for note in model.notes)
    client.delete_encoder(name)


def test_an_unknown_encoder_is_refused_before_a_job_starts(client, name):
    error = refusal(client.train, name, X, Y, text={"encoder": "nowhere"}, **TEXT)
    assert error.reason == "ENCODER_NOT_FOUND"
    assert "separatrix encoder add nowhere SOURCE" in str(error)
    assert client.jobs(name) == []


@pytest.mark.slow
def test_the_real_minilm_is_downloaded_and_agrees_with_sentence_transformers(client, name):
    texts = ["This is an example sentence", "Each sentence is converted"]
    added = client.add_encoder(name, "Xenova/all-MiniLM-L6-v2", exact=True)
    assert (added.dimensions, added.pooling, added.max_tokens) == (384, "mean", 256)
    # From sentence-transformers 6.3, with sentence-transformers/all-MiniLM-L6-v2.
    expected = [[0.067657, 0.063496, 0.048713, 0.079305], [0.086439, 0.102763, 0.005395, 0.002044]]
    np.testing.assert_allclose(stored_vectors(client, name, texts)[:, :4], expected, atol=1e-5)


@pytest.mark.slow
def test_the_real_minilm_routes_by_meaning_and_can_be_cancelled(client, name):
    assert client.add_encoder(name, "Xenova/all-MiniLM-L6-v2").int8
    options = TEXT | {"text": {"encoder": name}}
    taught = {
        "my parcel has not arrived": "delivery",
        "when will the courier come": "delivery",
        "I was charged twice": "billing",
        "the invoice is wrong": "billing",
    }
    client.train(name, {"text": list(taught)}, list(taught.values()), **options)
    asked = ["package still in transit", "refund this payment", "tracking a shipment " * 5000]
    assert client.predict(name, {"text": asked}).tolist() == ["delivery", "billing", "delivery"]

    texts = [f"{'very ' * (number % 9)}late order {number}" for number in range(50_000)]
    alone = [client.predict_proba(name, {"text": [text]})[0] for text in texts[:30]]
    assert np.array_equal(client.predict_proba(name, {"text": texts[:200]})[:30], alone)

    job = client.submit(name, {"text": texts}, ["a", "b"] * 25_000, **options)
    assert next(iter(job.iterations())).part == "encoding text"
    job.cancel(keep=True)
    assert isinstance(refusal(job.result), separatrix.Cancelled)
