"""`predict` and `evaluate` on files of many blocks, on pipes, and with bad rows set aside."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from separatrix_server.cli.files import formats
from separatrix_server.cli.scoring import answers
from tests.servers import COMMAND

RANDOM = np.random.default_rng(0)
SIZE = RANDOM.normal(size=200).round(4)
FRAME = pd.DataFrame(
    {
        "id": [f"{n:03}" for n in range(200)],
        "size": SIZE,
        "says": RANDOM.choice(["it is fine", "it is not fine at all", "so so"], 200),
        "shop": RANDOM.choice(list("abcdefghijkl"), 200),
        "kind": np.where(SIZE + RANDOM.normal(size=200) > 0.5, "high", "low"),
        "weight": RANDOM.integers(1, 4, 200),
    }
)
FEATURES = FRAME[["size", "says"]]


@pytest.fixture(scope="module")
def model(client):
    client.train("large-files", FEATURES, FRAME.kind, columns={"says": "text"})
    return "large-files"


@pytest.fixture
def in_blocks(monkeypatch):
    return lambda: monkeypatch.setattr(formats, "BLOCK_BYTES", 1500)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_blocks_give_the_output_of_the_whole_file(separatrix, client, model, in_blocks, suffix):
    if suffix == "jsonl":
        FRAME.to_json("rows.jsonl", orient="records", lines=True)
    else:
        getattr(FRAME, f"to_{suffix}")(f"rows.{suffix}", index=False)
    options = "--carry", "id", "--top", "2", "--probabilities", "--explain", "--with-version"
    whole = separatrix("predict", model, f"rows.{suffix}", *options)
    in_blocks()
    assert separatrix("predict", model, f"rows.{suffix}", *options) == whole
    separatrix("predict", model, f"rows.{suffix}", *options, "-o", "out.parquet")
    written = pd.read_parquet("out.parquet")
    assert (written.id.tolist(), set(written.version)) == (FRAME.id.tolist(), {1})
    assert written.probability_low.tolist() == client.predict_proba(model, FRAME)[:, 1].tolist()


def test_a_folder_may_hold_empty_files_and_a_refusal_names_the_file(separatrix, client, model):
    Path("rows").mkdir()
    for number, part in ((1, FRAME[:0]), (2, FRAME[:50]), (3, FRAME[:0]), (10, FRAME[50:])):
        part.to_parquet(f"rows/part.{number}.parquet")
    rows = separatrix("predict", model, "rows", "--carry", "id", "--json").json
    assert [row["id"] for row in rows] == FRAME.id.tolist()
    found = separatrix("evaluate", model, "rows", "-t", "kind", "--json").json
    assert found["metrics"] == pytest.approx(client.evaluate(model, FRAME, FRAME.kind).metrics)
    FRAME[:2].assign(size=[1, np.inf]).to_parquet("rows/part.4.parquet")
    assert (
        "part.4.parquet, row 2, column 'size'" in separatrix("predict", model, "rows", code=1).err
    )


def test_standard_input_is_a_file_too(separatrix, client, model, in_blocks, monkeypatch):
    def piped(text, code=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return separatrix("predict", model, "-", code=code)

    in_blocks()
    text = FEATURES.to_csv(index=False)
    labels = pd.read_csv(io.StringIO(piped(text).out)).prediction
    assert labels.tolist() == client.predict(model, FRAME).tolist()
    failed = piped(text + "big,so\n", code=1)
    assert not failed.out and "standard input, line 202, column 'size': 'big'" in failed.err


@pytest.mark.slow
def test_a_terminated_command_leaves_nothing_behind(server, model, tmp_path):
    command = *COMMAND, "predict", model, "-", "--address", server.address, "-o", tmp_path / "a.csv"
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        process.stdin.write(b"1,so\n" * 100_000)  # which returns once most of it has been read
        assert len(list(tmp_path.iterdir())) == 2
        process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (143, [])


def test_one_version_answers_though_live_moves(separatrix, client, name, in_blocks, monkeypatch):
    client.train(name, FRAME[["size"]], FRAME.kind)
    client.train(name, FRAME[["size"]], FRAME.shop, promote="never")
    FRAME.to_csv("rows.csv", index=False)
    counts_of = answers.counts_of

    def promoting(answer):
        client.promote(f"{name}:2", force=True)
        return counts_of(answer)

    monkeypatch.setattr(answers, "counts_of", promoting)
    in_blocks()
    rows = separatrix("predict", name, "rows.csv", "--with-version", "--json").json
    assert {(row["prediction"], row["version"]) for row in rows} == {("high", 1), ("low", 1)}
    assert client.model(name).version == 2


def test_bad_rows_are_set_aside_or_else_nothing_is_written(separatrix, model, in_blocks):
    lines = FRAME[["id", "size", "says"]].to_csv(index=False).splitlines()
    lines[50], lines[120], lines[200] = "049,=big,so", "119,1", '199,2,"cut sh'
    Path("rows.csv").write_text("\n".join(lines))
    in_blocks()
    command = "predict", model, "rows.csv", "--carry", "id", "-o", "out.csv"
    assert "rows.csv, line 51, column 'size'" in separatrix(*command, code=1).err
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]
    facts = separatrix(*command, "--rejects", "bad.csv", "--json").json
    assert (facts["rows"], facts["rejected"]) == (197, 3)
    assert pd.read_csv("out.csv").id.tolist() == sorted({*range(200)} - {49, 119, 199})
    bad = pd.read_csv("bad.csv")
    assert bad.line.tolist() == [51, 121, 201]
    assert bad.reason[0] == "'=big' is not a number."
    assert bad.row.tolist() == ['{"id": "049", "size": "=big", "says": "so"}', *lines[120::80]]
    for clash in ("rows.csv", "out.csv"):
        separatrix(*command, "--rejects", clash, code=1)


def test_cells_that_only_the_server_can_judge_are_set_aside_too(separatrix, client, name):
    masses = [f"{n} kg" for n in range(150)]
    client.train(name, {"mass": masses}, [n > 70 for n in range(150)])
    masses[3], masses[90], masses[149] = "3 lb", "heavy", "3 lb"
    Path("rows.csv").write_text("\n".join(["mass", *masses]))
    assert "line 5, column 'mass': '3 lb'" in separatrix("predict", name, "rows.csv", code=1).err
    rows = separatrix(
        "predict", name, "rows.csv", "--carry", "mass", "--rejects", "bad.csv", "--json"
    )
    assert [row["mass"] for row in rows.json] == [mass for mass in masses if "kg" in mass]
    assert pd.read_csv("bad.csv").line.tolist() == [5, 92, 151]


def test_ids_are_copied_as_text_and_their_answers_kept(separatrix, client, model, in_blocks):
    FRAME.to_csv("rows.csv", index=False)
    in_blocks()
    rows = separatrix("predict", model, "rows.csv", "--id", "id", "--json").json
    assert [row["id"] for row in rows] == FRAME.id.tolist()
    assert client.feedback(model, FRAME.id, FRAME.kind).matched == len(FRAME)
    Path("rows.csv").write_text("id,size,says\n,1,so\n")
    refusal = separatrix("predict", model, "rows.csv", "--id", "id", code=1).err
    assert "line 2, column 'id': the id is missing" in refusal


def but_for_rounding(document):
    if isinstance(document, dict):
        return {key: but_for_rounding(part) for key, part in document.items()}
    if isinstance(document, list):
        return list(map(but_for_rounding, document))
    return pytest.approx(document, rel=1e-9) if isinstance(document, float) else document


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("kind", {"group_column": "shop", "abstain": {"below": 0.7}, "positive": "low"}),
        ("kind", {"algorithm": "perceptron", "metric": "f1", "params": {"max_epochs": 5}}),
        ("kind", {"algorithm": "knn", "metric": "pr_auc"}),
        ("shop", {"metric": "pr_auc"}),
        ("shop", {"metric": "balanced_accuracy"}),
        ("kind", {"metric": "log_loss"}),
        ("weight", {"algorithm": "ordinal_logistic"}),
        ("weight", {"algorithm": "linear_regression"}),
        ("weight", {"algorithm": "linear_regression", "metric": "rmse"}),
        ("weight", {"algorithm": "linear_regression", "metric": "mae"}),
    ],
)
@pytest.mark.filterwarnings("ignore::separatrix.SeparatrixWarning")
def test_a_file_in_blocks_gets_the_figures_of_evaluate(
    separatrix, client, name, in_blocks, target, options
):
    columns = ["size", "says", *{"shop"} - {target}]
    client.train(name, FRAME[columns], FRAME[target], **options)
    times = np.r_[np.zeros(45), np.random.default_rng(1).random(155)]  # one block has no weight
    rows = FRAME.assign(kind=[*FRAME.kind[:-1], "other"], times=times)
    rows.loc[199, "shop"] = "other"
    rows.to_csv("rows.csv", index=False)
    served = client.evaluate(name, rows, rows[target], sample_weight=rows.times).to_dict()
    command = "evaluate", name, "rows.csv", "-t", target, "--weight", "times", "--json"
    for _ in ("whole", "in blocks"):
        found = separatrix(*command).json
        assert {key: found[key] for key in served} == but_for_rounding(served)
        in_blocks()


def test_evaluate_sets_rows_aside_and_is_not_traffic(separatrix, client, name, in_blocks):
    client.train(name, FEATURES, FRAME.kind)
    FRAME.assign(kind=["", *FRAME.kind[1:-2], "new", "New"]).to_csv("rows.csv", index=False)
    in_blocks()
    command = "evaluate", name, "rows.csv", "-t", "kind", "--json"
    assert "line 2, column 'kind': the label is missing" in separatrix(*command, code=1).err
    assert "only in case" in separatrix(*command, "--skip-unlabelled", code=1).err
    found = separatrix(*command, "--rejects", "bad.csv", "--label-case", "fold").json
    assert (found["rows"], found["rejected"], found["classes"]) == (199, 1, ["high", "low", "new"])
    assert client.monitor(name).rows == 0
