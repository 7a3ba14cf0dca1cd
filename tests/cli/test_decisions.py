from tests.service.test_calibration import softmax_rows


def test_the_commands_train_revise_and_predict_with_rules(separatrix, name, tmp_path):
    x, y = softmax_rows(600, 2, shares=[0.7, 0.3])
    lines = [f"{a},{b},{('good', 'bad')[k]}" for (a, b, *_), k in zip(x, y, strict=True)]
    (tmp_path / "rows.csv").write_text("\n".join(["a,b,kind", *lines]))
    rules = ["--calibrate", "--decide", "recall=0.8", "--abstain", "accuracy=0.9"]
    shown = separatrix("train", name, "rows.csv", "--target", "kind", *rules).out
    assert "recall=0.8: bad from a probability of" in shown and "answered_share" in shown
    answers = separatrix("predict", name, "rows.csv", "--top", 1).table
    assert list(answers[0]) == ["prediction", "unsure", "top_1", "top_1_probability"]
    assert {answer["unsure"] for answer in answers} == {"True", "False"}
    costs = ["--decide", 'costs={"bad": {"good": 10}}', "--abstain", "none"]
    child = separatrix("revise", name, *costs, "--json").json
    assert child["promoted"] and child["decisions"]["abstain"] is None
    assert child["decisions"]["decide"] == {"costs": {"bad": {"good": 10}}}
    assert "is not live, because" in separatrix("revise", f"{name}:1", "--positive", "good").out
    assert "such as recall=0.8" in separatrix("revise", name, "--decide", "recall", code=1).err
