import pandas as pd
import pytest


@pytest.fixture
def model(separatrix, name, rows):
    separatrix("train", name, rows, "--target", "kind", "--ignore", "id")
    return name


def test_labels_from_a_file_join_the_answers_of_predict(separatrix, client, model, rows, tmp_path):
    separatrix("predict", model, rows, "--id", "id")
    client.predict(model, {"size": [1, 1], "shape": ["x", "x"]}, ids=[7, "007"])
    (late := tmp_path / "late.csv").write_text(
        "Kind;ID\nlow; r1\nlow;r15\n;r2\nhigh;007\nlow;r99\n"
    )
    assert "line 4" in separatrix("feedback", model, late, "-t", "kind", code=1).err
    done = separatrix("feedback", model, late, "-t", "kind", "--skip-unlabelled", "--json")
    assert (done.json["matched"], done.json["unknown_ids"]) == (3, ["r99"])
    pd.DataFrame({"order": [7.0], "kind": ["low"]}).to_parquet(typed := tmp_path / "late.parquet")
    assert "1 of 1" in separatrix("feedback", model, typed, "-t", "kind", "--id", "order").out
    late.write_text("id,kind\n7.0,low\n")  # as a spreadsheet or pandas saves a column of floats
    assert "1 of 1" in separatrix("feedback", model, late, "-t", "kind").out
    assert client.feedback(model, 7.0, "low").matched == 1
    observed = client.monitor(model).observed
    assert (observed.rows, observed.accuracy) == (4, 0.5)
    wrong = separatrix("feedback", model, rows, "-t", "kind", "--id", "shape", code=1)
    assert "Check --id" in wrong.err


def test_a_rollout_is_started_shown_and_ended(separatrix, model, rows):
    separatrix("train", model, rows, "--target", "kind", "--ignore", "id", "--promote", "never")
    assert "no rollout" in separatrix("rollout", model).out
    assert "takes 50% of the calls" in separatrix("rollout", f"{model}:2", "--share", "50%").out
    answers = separatrix("predict", model, rows, "--id", "id", "--with-version").table
    versions = [row["version"] for row in answers]
    assert set(versions) == {"1", "2"}
    shown = separatrix("rollout", model, "--json").json
    assert (shown["live"]["rows"], shown["compared_rows"]) == tuple(map(versions.count, "12"))
    assert "too early" in separatrix("rollout", model).out
    assert "only one" in separatrix("rollout", model, "--shadow", "--end", code=1).err
    for change in ("--end", "--shadow"):
        refused = separatrix("rollout", f"{model}:2", change, "--expected-candidate", "3", code=1)
        assert "but has a rollout of version 2" in refused.err
    assert f"Ended the rollout of {model}:2" in separatrix("rollout", model, "--end").out
    assert "share 0.5" in separatrix("history", model).out
