from tests.synthetic import loans


def test_monitor_reports_in_words_or_json_and_can_fail_a_cron_job(separatrix, client, name):
    rows, labels = loans(400, 0)
    client.train(name, rows, labels, scale="standard")
    client.predict(name, rows)
    assert "400 rows" in separatrix("monitor", name, "--check").out
    client.predict(name, rows.assign(home="\x1b[2Jboat"))
    assert separatrix("monitor", name, "--hours", 1, "--json").json["drifted"] == ["home"]
    printed = separatrix("monitor", name, "--check", code=4).out
    assert "home: " in printed and "\x1b" not in printed
    separatrix("monitor", "nobody", code=1)
