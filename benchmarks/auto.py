"""`auto` and `gradient_boosting` on real tables, beside AutoGluon, CatBoost and LightGBM.

Ours go through the client, and the peers run in their own process. A peer's result
is saved, and is measured again only if it is deleted from `results/`.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import median
from subprocess import CalledProcessError
from timeit import repeat

import pandas as pd
from sklearn.metrics import log_loss

from benchmarks.datasets import Split
from benchmarks.real_tables import HELD_OUT, TUNING, divided, in_folder
from benchmarks.report import Table, duration, save, with_seconds
from benchmarks.service import running_server
from benchmarks.table_peers import PEERS, best_quality, measure, saved_result
from separatrix import Client

Figures = dict[str, float]
Results = dict[str, Figures]  # of one table, by who made the model

OURS = ("auto", "gradient_boosting")
_TITLES = ("`auto`", "Our boosting", "AutoGluon", "CatBoost", "LightGBM")
_CALLS = 300
_BEST_QUALITY_TIME = 10  # as a multiple of what `auto` took


def _ours(client: Client, name: str, algorithm: str, data: Split) -> Figures:
    """The time is that of the whole call: sending the rows, the fit, and storing the version."""
    model, seconds = with_seconds(client.train, f"{name}-{algorithm}", data.x, data.y, algorithm)
    classes, answers = list(model.classes), client.predict_proba(model.ref, data.test_x)
    first = data.test_x.iloc[:1].to_dict("records")[0]
    record = [{key: None if pd.isna(value) else value for key, value in first.items()}]
    calls = repeat(lambda: client.predict_proba(model.ref, record), number=1, repeat=_CALLS)
    return {
        "log_loss": log_loss(data.test_y, answers, labels=classes),
        "seconds": seconds,
        "row_seconds": median(calls),
        "cut_short": model.stop_reason == "time_limit",
    }


def _results(client: Client, name: str, data: Split, measures_peers: bool) -> Results:
    results = {algorithm: _ours(client, name, algorithm, data) for algorithm in OURS}
    save("auto", name, results)
    for peer in PEERS:
        if figures := saved_result(peer, name) or (measures_peers and measure(peer, name, data)):
            results[peer] = figures
    return results


def _cell(figures: Figures | None) -> str:
    if not figures:
        return "not run"
    times = f"{duration(figures['seconds'])}, {duration(figures['row_seconds'])}"
    return f"{figures['log_loss']:.4f} ({times}{', cut short' * bool(figures.get('cut_short'))})"


def _summarise(tables: list[Results]) -> None:
    summary = Table("Target", "Floor", "Measured", "Met")

    def ratios(one: str, other: str, figure: str) -> list[float]:
        return [each[one][figure] / each[other][figure] for each in tables if other in each]

    def target(
        what: str, values: list[float], of: Callable[[list[float]], float], most: float
    ) -> None:
        if values:
            summary.row(
                what, f"{most:g}", f"{of(values):.3f}", "yes" if of(values) <= most else "no"
            )

    losses = ratios("auto", "autogluon", "log_loss")
    lost = [float(ratio >= 1) for ratio in losses]
    target("`auto`: share of tables not won from AutoGluon", lost, lambda v: sum(v) / len(v), 0.25)
    target("`auto`: log loss over AutoGluon's, median", losses, median, 1)
    target("`auto`: log loss over AutoGluon's, worst", losses, max, 1.03)
    for what, one, other, figure, most in (
        ("`auto`: time over AutoGluon's", "auto", "autogluon", "seconds", 0.2),
        ("`auto`: one record over AutoGluon's", "auto", "autogluon", "row_seconds", 0.05),
        ("Boosting: log loss over CatBoost's", "gradient_boosting", "catboost", "log_loss", 1),
        ("Boosting: time over CatBoost's", "gradient_boosting", "catboost", "seconds", 0.1),
    ):
        target(f"{what}, median", ratios(one, other, figure), median, most)
    milliseconds = [1e3 * each["auto"]["row_seconds"] for each in tables]
    target("`auto`: ms for one record, median", milliseconds, median, 1.5)


def _beside_best_quality(tables: dict[str, Split], measured: list[Results]) -> None:
    table, ratios = Table("Table", "`auto`", "AutoGluon's `best_quality`", "Log loss over its"), []
    for (name, data), results in zip(tables.items(), measured, strict=True):
        ours = results["auto"]
        try:
            theirs = best_quality(data, _BEST_QUALITY_TIME * ours["seconds"])
        except CalledProcessError:  # it raises if none of its models fits in the time
            table.row(name, _cell(ours), "failed", "")
            continue
        ratios.append(ours["log_loss"] / theirs["log_loss"])
        table.row(name, _cell(ours), _cell(theirs), f"{ratios[-1]:.3f}")
    if ratios:
        table.row("Median", "", "", f"{median(ratios):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these tables")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--tuning", action="store_true", help="the tables that we tune on")
    source.add_argument("--folder", type=Path, help="shuffled CSV files with the column `label`")
    parser.add_argument("--saved-peers", action="store_true", help="skip peers with no result")
    parser.add_argument(
        "--best-quality", action="store_true", help="also that preset, given ten times our time"
    )
    options = parser.parse_args()
    tables = in_folder(options.folder) if options.folder else TUNING if options.tuning else HELD_OUT
    known = tables if options.folder else TUNING | HELD_OUT
    if unknown := set(options.names) - set(known):
        parser.error(f"no table is named {min(unknown)}; there are {', '.join(known)}")
    splits = {name: divided(known[name]()) for name in options.names or tables}
    with running_server(workers=1) as server, server.client() as client:
        for algorithm in OURS:  # the worker loads its machine code
            _ours(client, "warm-up", algorithm, divided(TUNING["plebiscite"]()))
        print("Test log loss (time to train, time to answer one record)")
        table, measured = Table("Table", *_TITLES), []
        for name, data in splits.items():
            measured.append(results := _results(client, name, data, not options.saved_peers))
            cells = (_cell(results.get(maker)) for maker in (*OURS, *PEERS))
            table.row("{} {:,} x {:,}".format(name, *data.x.shape), *cells)
    _summarise(measured)
    if options.best_quality:
        _beside_best_quality(splits, measured)


if __name__ == "__main__":
    main()
