import pytest


def test_predict_adds_reasons_as_columns(separatrix, rows, name):
    separatrix("train", name, rows, "--target", "kind")
    first, *_ = separatrix("predict", name, rows, "--explain").table
    assert (first["prediction"], first["reason_1"]) == ("low", "size")
    parts = [float(value) for key, value in first.items() if key.startswith("contribution_")]
    assert float(first["base"]) + sum(parts) == pytest.approx(float(first["explained_score"]))
    assert separatrix("predict", name, rows, "--explain", "--json").json[0]["reason_1"] == "size"


def test_importances_lists_the_greatest_first(separatrix, rows, name):
    separatrix("train", name, rows, "--target", "kind")
    assert separatrix("importances", name).out.splitlines()[1].startswith("size")
    assert sum(separatrix("importances", name, "--json").json.values()) == pytest.approx(1)
