"""What a sentence encoder does within one process, which no caller of the server can see."""

import pickle
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from separatrix.table import Column, Table
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.features.sentences.parts import Parts, SentenceSettings
from separatrix_server.features.sentences.runtime import Runtime
from separatrix_server.features.text_options import TextSettings
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.predictor.blend import Blend
from separatrix_server.storage.encoder_files import StoredEncoders, write_encoder
from separatrix_server.training.preparation import prepare
from separatrix_server.training.recipe import make_recipe
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import Targets
from tests import tiny_encoders as tiny


@pytest.fixture
def digest(tmp_path):
    settings = SentenceSettings("mean", 16, width=tiny.WIDTH)
    parts = Parts(settings, tiny.graph().SerializeToString(), tiny.tokenizer().encode())
    return (tmp_path / "draft").rename(tmp_path / write_encoder(tmp_path / "draft", parts)).name


def test_remembered_texts_never_reach_the_network_even_on_another_machine(
    tmp_path, digest, monkeypatch
):
    encoder, texts = StoredEncoders(tmp_path)(digest), tiny.tickets(300)[0]["text"]
    expected = encoder.vectors(texts)
    encoder.remember(texts[:100], expected[:100])
    encoder.remember(texts[100:], expected[100:])
    assert encoder.unknown(["", "a new text", *texts]) == ["a new text"]
    monkeypatch.delattr(Runtime, "vectors")
    assert np.array_equal(pickle.loads(pickle.dumps(encoder)).vectors(texts[::-1]), expected[::-1])


def test_a_blend_of_two_encodings_runs_the_network_once(tmp_path, digest, monkeypatch):
    rows, labels = tiny.tickets(30)
    table = Table((Column("text", "string", np.arange(30, dtype=np.int32), (*rows["text"],)),))
    encoders = {"tiny": StoredEncoders(tmp_path)(digest)}
    classes, y = np.unique(labels, return_inverse=True)
    data = Subset(table, Targets(classes, y.astype(np.int32), np.ones(30), np.ones(30)))
    members = []
    for most in 0, 100:
        text = TextSettings(max_terms=most, encoder="tiny")
        options = EncodingOptions(columns={"text": "text"}, text=text, sentence_encoders=encoders)
        prepared = prepare(make_recipe("naive_bayes", {}, options, 0), data, ThreadExecutor())
        members.append(prepared.predictor(drive(prepared.start(2**30), Supervision()).model))
    runtime = encoders["tiny"].load()
    monkeypatch.setattr(runtime, "vectors", runs := Mock(wraps=runtime.vectors))
    assert np.array_equal(Blend(members, np.ones(2)).answer(table).labels, y)
    assert runs.call_count == 1


@pytest.mark.slow
def test_a_server_does_not_import_the_extra_until_it_needs_it():
    code = (
        "import sys, separatrix_server.serve.main, separatrix_server.training.job;"
        "print({'onnx', 'onnxruntime', 'tokenizers', 'huggingface_hub'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
