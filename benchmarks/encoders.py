"""A pretrained encoder on Banking77: accuracy, and speed beside sentence-transformers.

    python -m benchmarks.encoders FOLDER [--only accuracy | speed] [--peer PYTHON]

FOLDER holds banking77-train.csv.gz and banking77-test.csv.gz, with the columns text and label
(Casanueva et al. 2020, from PolyAI, under CC BY 4.0). PYTHON has sentence-transformers.
"""

import argparse
import json
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks.real_tables import labelled_texts
from benchmarks.report import Table, duration, timed, with_seconds
from benchmarks.service import running_server
from benchmarks.text import accuracy_and_confidence
from separatrix.encoder_sources import find_source
from separatrix_server.features.sentences.parts import Parts, SentenceSettings
from separatrix_server.features.sentences.runtime import Runtime, prepared
from separatrix_server.numerics.threads import single_threaded

_MODEL = "Xenova/all-MiniLM-L6-v2"
_TIMED_TEXTS, _TIMED_ALONE = 1500, 100
_PEER = Path(__file__).parent / "peers/on_sentence_transformers.py"


def accuracy(folder: Path) -> None:
    train, test = labelled_texts(folder)
    first_ten, sentence = train.groupby("label").head(10), test.text.iloc[0]
    table = Table("Rows", "Accuracy", "Mean confidence", "Train", "One text")
    with running_server(workers=1) as server, server.client() as client:
        client.add_encoder("minilm", _MODEL)
        fit = partial(client.train, "intents", text={"encoder": "minilm"})
        for title, rows in (("The first ten of each class", first_ten), ("All", train)):
            _, seconds = with_seconds(fit, rows.text, rows.label)
            figures = accuracy_and_confidence(client, "intents", test)
            one = timed(partial(client.predict, "intents", sentence), most=51)
            table.row(title, *(f"{f:.4f}" for f in figures), duration(seconds), duration(one))


def _rate(runtime: Runtime, batches: list[list[str]]) -> float:
    started = time.process_time()
    with single_threaded():
        for batch in batches:
            runtime.vectors(batch)
    return sum(map(len, batches)) / (time.process_time() - started)


def speed(folder: Path, peer: str) -> None:
    texts = labelled_texts(folder)[1].text[:_TIMED_TEXTS].tolist()
    loads = [[texts], [[text] for text in texts[:_TIMED_ALONE]]]
    source = find_source(_MODEL, None)
    files = source.graph.read_bytes(), source.tokenizer.read_bytes()
    table = Table("Texts a second, on one core", "Together", "One at a time")
    for title, exact in {"Separatrix": False, "Separatrix, exact": True}.items():
        runtime = Runtime(prepared(Parts(SentenceSettings("mean", 256), *files), exact))
        table.row(title, *(round(_rate(runtime, batches)) for batches in loads))
    rates = subprocess.check_output([peer, "-P", _PEER], input=json.dumps(loads), text=True)
    table.row("sentence-transformers", *(round(float(rate)) for rate in rates.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--peer", default=".tools/sentence-transformers/bin/python")
    options = parser.parse_args()
    if options.only != "speed":
        accuracy(options.folder)
    if options.only != "accuracy":
        speed(options.folder, options.peer)


if __name__ == "__main__":
    main()
