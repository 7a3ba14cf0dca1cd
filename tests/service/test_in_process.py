"""An export answers in this process exactly as the server does."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from separatrix import InvalidArgument, SeparatrixError
from separatrix.v1.model_pb2 import ModelVersion
from separatrix_server import in_process, load
from separatrix_server.predictor.files import checksum_of, read_arrays, write_arrays
from tests import tiny_encoders
from tests.production.released_formats import unpacked

RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.normal(size=(120, 3))
KINDS = np.array(["a", "b", "c"], object)[MATRIX.argmax(1)]
FRAME = pd.DataFrame(
    {
        "size": np.where(MATRIX[:, 2] > 1.5, np.nan, MATRIX[:, 0]),
        "shape": np.where(MATRIX[:, 1] > 0, "round", "flat"),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(120), "D"),
        "says": [f"it is {kind * 3} and fine" for kind in KINDS],
    }
)
CALLS = [
    ("predict", {}),
    ("predict_proba", {}),
    ("classify", {}),
    ("classify", {"top": 2}),
    ("classify", {"probabilities": True, "scores": False}),
    ("explain", {}),
    ("transform", {}),
]


def outcome(call, *arguments, **options):
    """A result or an error in a form that compares, types of arrays included."""
    try:
        result = call(*arguments, **options)
    except SeparatrixError as error:
        return type(error), error.reason, error.message
    fields = {"": result} if isinstance(result, np.ndarray) else vars(result)
    return type(result), {
        key: (value.size and value.dtype, value.shape, value.tolist())
        if isinstance(value, np.ndarray)
        else repr(value)
        for key, value in fields.items()
        if key not in ("version", "versions")
    }


def assert_same_answers(client, name, model, *inputs):
    for X in inputs:
        for call, options in CALLS:
            served = outcome(getattr(client, call), name, X, **options)
            assert outcome(getattr(model, call), X, **options) == served, (call, options, X)
    assert model.importances == client.importances(name)


@pytest.fixture
def exported(client, name, tmp_path):
    def train(*arguments, **options):
        client.train(name, *arguments, **options)
        return load(client.export_model(name, tmp_path / "model.sepx"))

    return train


@pytest.fixture(scope="module")
def path(client, tmp_path_factory):
    client.train("in-process", FRAME, KINDS, columns={"says": "text"}, abstain={"below": 0.9})
    return client.export_model("in-process", tmp_path_factory.mktemp("export") / "model.sepx")


def test_a_table_in_any_form_gets_the_servers_answers(client, path):
    record = {"size": 0.5, "shape": "new", "day": "2024-02-01", "says": ""}
    forms = FRAME, pl.from_pandas(FRAME), pa.table(FRAME), FRAME.iloc[3], record, [record] * 2
    wrong = {"size": 1}, record | {"size": "big"}, record | {"shape": "\ud800"}, MATRIX, 3
    assert_same_answers(client, "in-process", load(path), *forms, FRAME[:0], [], *wrong)
    assert outcome(load(path).classify, record, top=0)[0] is InvalidArgument


@pytest.mark.parametrize(
    ("algorithm", "y"),
    [("lda", KINDS), ("perceptron", MATRIX[:, 0] > 0), ("linear_regression", MATRIX[:, 0])],
)
def test_a_matrix_in_any_form_gets_the_servers_answers(client, name, exported, algorithm, y):
    model = exported(MATRIX, y, algorithm)
    typed = (MATRIX[:5].astype(dtype) for dtype in ("f2", "f4", "i1", "i8", bool, complex))
    forms = np.asfortranarray(MATRIX), csr_array(MATRIX), MATRIX[0], [[1, 2, 3]], MATRIX[:0]
    assert_same_answers(client, name, model, *typed, *forms, [[1, 2]], [[1, np.inf, 3]])
    weights = np.arange(len(y))
    served = outcome(client.evaluate, name, MATRIX, y, sample_weight=weights)
    assert outcome(model.evaluate, MATRIX, y, sample_weight=weights) == served


def test_many_rows_go_in_shares_and_a_bad_one_keeps_its_number(client, path, monkeypatch):
    monkeypatch.setattr(in_process, "_MOST_SHARE_VALUES", 100)
    spoilt = FRAME.assign(size=["1.5"] * 111 + ["big"] * 9)
    assert_same_answers(client, "in-process", model := load(path), FRAME)
    for call in (model.predict, model.explain):
        with pytest.raises(InvalidArgument, match="row 111, column 'size'"):
            call(spoilt)


def test_sparse_indices_are_checked_before_compiled_code_reads_them(exported):
    rows = csr_array(MATRIX)
    rows.indices[-1] = 10**6
    with pytest.raises(InvalidArgument, match="row 119 of the sparse matrix names column 1000000"):
        exported(MATRIX, KINDS).predict(rows)


@pytest.mark.slow
def test_a_blend_gets_the_servers_answers(client, name, exported):
    table = FRAME.drop(columns="says")
    assert_same_answers(client, name, exported(table, KINDS, "auto"), table[:20], table[:1])


def test_a_pretrained_encoder_comes_with_the_file_and_the_pickle(client, name, exported, tmp_path):
    client.add_encoder(name, tiny_encoders.write(tmp_path / "encoder"))
    texts, labels = tiny_encoders.tickets(40)
    model = pickle.loads(pickle.dumps(exported(texts, labels, text={"encoder": name})))
    assert_same_answers(client, name, model, texts, texts["text"][0])
    client.delete(name)
    client.delete_encoder(name)


@pytest.mark.parametrize("number", [1, 2])
def test_the_export_of_each_format_answers_as_it_does_once_imported(client, name, number, tmp_path):
    file = unpacked(number, tmp_path) / "table.sepx"
    model, imported = load(file), client.import_model(file, name)
    assert (model.classes, model.columns) == (imported.classes, imported.columns)
    cells = {"number": 1.5, "boolean": True, "date": "2024-01-01"}
    record = {column.name: cells.get(column.type, "word") for column in model.columns}
    assert len(model.predict(record)) == 1
    for call, options in CALLS[:2]:
        served = outcome(getattr(client, call), name, record, **options)
        assert outcome(getattr(model, call), record, **options) == served


def test_a_damaged_file_is_refused_as_on_import(client, name, path, tmp_path):
    whole = path.read_bytes()
    for at, content in enumerate([b"", whole[:-9], whole[:-1] + b"\xff", pickle.dumps(print)]):
        (tmp_path / str(at)).write_bytes(content)
    arrays, metadata = read_arrays(path)
    write_arrays(tmp_path / "newer", arrays, metadata | {"separatrix": "99"})
    record = ModelVersion.FromString(arrays["record"].tobytes())
    record.algorithm.linear_regression.SetInParent()
    arrays["record"] = np.frombuffer(record.SerializeToString(), np.uint8)
    write_arrays(tmp_path / "forged", arrays, metadata | {"sha256": checksum_of(arrays)})
    for file in [*tmp_path.iterdir(), tmp_path / "absent", tmp_path]:
        refusal = outcome(load, file)
        assert issubclass(refusal[0], SeparatrixError)
        assert refusal == outcome(client.import_model, file, name)


def test_threads_share_a_model(client, path):
    model = load(path)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model.explain, [FRAME] * 8))
    expected = client.explain("in-process", FRAME).contributions
    assert all(np.array_equal(answer.contributions, expected) for answer in answers)


WORKERS = """
import multiprocessing, os, sys
import separatrix_server
assert "numpy" not in sys.modules
import numpy as np
model = separatrix_server.load(sys.argv[1])
os.remove(sys.argv[1])
X = np.random.default_rng(0).normal(size=(400_000, 3))
expected = model.predict_proba(X)
assert not {"sqlalchemy", "sqlite3", "starlette"} & set(sys.modules)
for method in sys.argv[2:]:
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert np.array_equal(pool.apply(model.predict_proba, [X]), expected)
from distributed import Client
with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as dask:
    assert np.array_equal(dask.submit(model.predict_proba, X[:9]).result(), expected[:9])
"""


@pytest.mark.slow
def test_workers_need_no_file_even_when_forked_after_its_threads_have_run(exported, tmp_path):
    exported(MATRIX, KINDS)
    methods = {"fork", "spawn"}.intersection(multiprocessing.get_all_start_methods())
    command = [sys.executable, "-c", WORKERS, tmp_path / "model.sepx", *methods]
    subprocess.run(command, check=True, timeout=120)
