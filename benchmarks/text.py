"""Answers on text, through a real server, beside a scikit-learn pipeline in this process.

The folder holds *train.csv and *test.csv, gzipped or not, with the columns `text` and `label`.
With no folder, the text is the opening of SciPy's docstrings, and the label is their package.
"""

import argparse
import ast
import asyncio
import string
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks.real_tables import labelled_texts
from benchmarks.report import Table, duration, with_seconds
from benchmarks.service import running_server
from separatrix import AsyncClient, Client

_CALLERS = 16
_SAMPLES, _CORRECTIONS, _UPDATES, _SENTENCES = 5, 50, 20, 300


def _docstrings() -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = [
        (text[:200], part)
        for part in ("interpolate", "linalg", "optimize", "signal", "sparse", "stats")
        for path in sorted((Path(scipy.__file__).parent / part).glob("*.py"))
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef) and (text := ast.get_docstring(node))
    ]
    table = pd.DataFrame(rows, columns=["text", "label"]).drop_duplicates("text")
    train = table.sample(frac=2 / 3, random_state=0)
    return train, table.drop(train.index)


def ten_of_each(train: pd.DataFrame, seed: int) -> pd.DataFrame:
    return train.sample(frac=1, random_state=seed).groupby("label").head(10)


def _with_typo(text: str, random: np.random.Generator) -> str:
    """A letter is dropped, replaced, or has another put before it, or two neighbours swap."""
    places = [at for at in range(len(text) - 1) if text[at : at + 2].isalpha()]
    if not places:
        return text
    at, letter = random.choice(places), random.choice(list(string.ascii_lowercase))
    first, second = text[at : at + 2]
    slips = second, letter + second, letter + first + second, second + first
    return text[:at] + slips[random.integers(len(slips))] + text[at + 2 :]


def _pipeline() -> Pipeline:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, characters), LinearSVC())


def accuracy_and_confidence(client: Client, model: str, test: pd.DataFrame) -> tuple[float, float]:
    answer = client.classify(model, test.text, top=1)
    return np.mean(answer.labels == test.label.to_numpy()), answer.top_probabilities.mean()


async def _seconds_each(address: str, sentences: list[str]) -> float:
    """Of calls of one sentence, with several callers at once."""

    async def call_in_turn(client: AsyncClient) -> None:
        for text in sentences:
            await client.predict("text", text)

    async with AsyncClient(address) as client:
        began = time.perf_counter()
        await asyncio.gather(*(call_in_turn(client) for _ in range(_CALLERS)))
        return (time.perf_counter() - began) / (_CALLERS * len(sentences))


def answers(client: Client, address: str, train: pd.DataFrame, test: pd.DataFrame) -> None:
    random = np.random.default_rng(0)
    misspelt = test.assign(text=[_with_typo(text, random) for text in test.text])
    table = Table("Training rows", "Accuracy", "Confidence", "With typos", "scikit-learn")
    samples = [ten_of_each(train, seed) for seed in range(_SAMPLES)]
    for title, sets in ((f"Ten a class, mean of {_SAMPLES}", samples), ("All", [train])):
        found = []
        for rows in sets:
            _, ours = with_seconds(client.train, "text", rows.text, rows.label)
            peer, theirs = with_seconds(_pipeline().fit, rows.text, rows.label)
            typos = accuracy_and_confidence(client, "text", misspelt)[0]
            found.append(
                [
                    *accuracy_and_confidence(client, "text", test),
                    typos,
                    peer.score(test.text, test.label),
                ]
            )
        table.row(title, *(f"{figure:.3f}" for figure in np.mean(found, axis=0)))
    table = Table("Task", "Ours", "scikit-learn", "Ratio")
    table.row("Fit all rows", duration(ours), duration(theirs), f"{theirs / ours:.1f}x")
    fit = partial(client.train, "sure", train.text, train.label, abstain={"accuracy": 0.97})
    table.row("The same, with a rule for unsure", duration(with_seconds(fit)[1]), "", "")
    sentences = test.text[:_SENTENCES]
    ours = np.median([with_seconds(client.predict, "text", text)[1] for text in sentences])
    theirs = np.median([with_seconds(peer.predict, [text])[1] for text in sentences])
    table.row("One sentence", duration(ours), duration(theirs), f"{theirs / ours:.1f}x")
    ours = asyncio.run(_seconds_each(address, sentences.tolist()))
    title = f"The same, from {_CALLERS} callers"
    table.row(title, duration(ours), duration(theirs), f"{theirs / ours:.1f}x")


def corrections(client: Client, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """A model that lacks a class and a quarter of the rows is given its mistakes on those."""
    new = train.label.iloc[0]
    later = train[train.label != new].sample(frac=0.25, random_state=0)
    first, rest = train[train.label != new].drop(later.index), test[test.label != new]
    client.train("corrected", first.text, first.label)
    refit = with_seconds(client.train, "refit", train.text, train.label)[1]
    table = Table(
        "Updates",
        f"Median time (refit: {duration(refit)})",
        "Their rows",
        "Old classes",
        "New class",
    )
    table.row("0", "", "", f"{accuracy_and_confidence(client, 'corrected', rest)[0]:.3f}", "")
    sent, times = [], []
    for count in range(1, _UPDATES + 1):
        is_right = client.predict("corrected", later.text) == later.label.to_numpy()
        rows = later.iloc[np.argsort(is_right, kind="stable")[: _CORRECTIONS - 20 * (count == 1)]]
        later = later.drop(rows.index)
        sent.append(pd.concat([rows, train[train.label == new][: _CORRECTIONS - len(rows)]]))
        times.append(with_seconds(client.update, "corrected", sent[-1].text, sent[-1].label)[1])
        if count in (1, 5, _UPDATES) or len(later) < _CORRECTIONS:
            parts = pd.concat(sent), rest, test[test.label == new]
            figures = (
                f"{accuracy_and_confidence(client, 'corrected', part)[0]:.3f}" for part in parts
            )
            table.row(str(count), duration(np.median(times)), *figures)
        if len(later) < _CORRECTIONS:
            break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    folder = parser.parse_args().folder
    train, test = labelled_texts(folder) if folder else _docstrings()
    with running_server() as server, Client(server.address) as client:
        few = ten_of_each(train, 0)
        client.train("warm", few.text, few.label)
        client.update("warm", few.text[:5], few.label[:5])
        answers(client, server.address, train, test)
        corrections(client, train, test)


if __name__ == "__main__":
    main()
