import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "reviews.py"


def test_new_sentences_get_the_ratings_that_their_words_suggest(server, monkeypatch, capsys):
    monkeypatch.setenv("SEPARATRIX_ADDRESS", server.address)
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    *rated, lowering, raising = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in rated] == ["bad", "fair", "good", "good"]
    assert "terrible" in lowering and "excellent" in raising
