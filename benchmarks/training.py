"""Every algorithm beside scikit-learn's fastest solver, on all cores.

Ours is timed twice. The algorithm alone runs in this process, as the peer does. The whole call runs
from Train to the first answer, with the data set already uploaded, and so also stores the model.
"""

import argparse
import json
import pkgutil
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from statistics import median
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from threadpoolctl import threadpool_limits

from benchmarks import cases
from benchmarks.case import Case
from benchmarks.datasets import Split
from benchmarks.processes import growth
from benchmarks.report import RESULTS, Table, duration, save, timed
from benchmarks.service import running_server
from separatrix import Client
from separatrix_server.numerics.arrays import as_matrix
from separatrix_server.storage.examples import stored_size
from tests.learning.fits import fit
from tests.servers import Server

Result = dict[str, dict[str, float]]  # by who was timed, and then by what


def all_cases() -> Iterator[Case]:
    for module in pkgutil.iter_modules(cases.__path__):
        yield from import_module(f"{cases.__name__}.{module.name}").CASES


def _peer(build: Callable[[], Any], data: Split, score: Callable[[Any], float]) -> dict[str, float]:
    estimator = build()
    return {
        "fit": timed(partial(estimator.fit, data.x, data.y)),
        "predict": timed(partial(estimator.predict, data.test_x), 0.5),
        "score": score(estimator.predict(data.test_x)),
    }


def _bare(case: Case, data: Split) -> dict[str, float]:
    with threadpool_limits(1, "blas"):
        model = fit(case.algorithm, data.x, data.y, case.all_params).model
        bare_fit = timed(partial(fit, case.algorithm, data.x, data.y, case.all_params))
        return {
            "bare fit": bare_fit,
            "bare predict": timed(partial(model.decide, as_matrix(data.test_x)), 0.3),
        }


def _served(
    case: Case, data: Split, server: Server, client: Client, score: Callable[[Any], float]
) -> dict[str, float]:
    uploaded = client.upload(data.x, data.y)

    def train() -> None:
        client.train("m", uploaded, algorithm=case.algorithm, params=case.all_params)
        client.predict("m", data.test_x[:1])

    memory = growth([worker.pid for worker in server.workers()], train)
    result = {
        "fit": timed(train),
        "predict": timed(partial(client.predict, "m", data.test_x), 0.5),
        "score": score(client.predict("m", data.test_x)),
        "memory": memory,
        "data": stored_size(as_matrix(data.x)),
    }
    client.delete("m"), client.delete_dataset(uploaded)
    return result


def measure(case: Case, server: Server, client: Client, others: bool) -> Result:
    data = case.data()
    data = data._replace(test_x=data.test_x[: case.queries], test_y=data.test_y[: case.queries])
    score = partial(
        r2_score if case.algorithm == "linear_regression" else accuracy_score, data.test_y
    )
    result = {
        "ours": _served(case, data, server, client, score) | _bare(case, data),
        "peer": _peer(case.peer, data, score),
    }
    for name, build in case.others.items() if others else ():
        result[name] = _peer(build, data, score)
    return result


def ratio(result: Result, what: str) -> float:
    """How many times as fast we are, at "fit", "bare fit", "predict" or "bare predict"."""
    return result["peer"][what.removeprefix("bare ")] / result["ours"][what]


def algorithm_of(case_name: str) -> str:
    return re.split("[ ,]", case_name)[0]


def _shown(times: float) -> str:
    return f"{times:.1f}x" if times >= 2 else f"**{times:.2f}x**"


def _median_and_range(ratios: list[float]) -> str:
    middle, least, most = (f"{float(f'{of(ratios):.2g}'):g}" for of in (median, min, max))
    return f"{middle}x ({least} to {most})" if len(ratios) > 1 else f"{middle}x"


def summarise(results: dict[str, Result]) -> None:
    """For each algorithm and for all: the median ratio over the cases, and its range."""
    table = Table(
        "Algorithm", "Cases", "Fit alone", "Whole Train", "Predict alone", "Whole Predict"
    )
    measures = "bare fit", "fit", "bare predict", "predict"
    for algorithm in [*sorted(set(map(algorithm_of, results))), ""]:
        own = [r for name, r in results.items() if algorithm in ("", algorithm_of(name))]
        columns = [[ratio(result, what) for result in own] for what in measures]
        table.row(algorithm or "All", len(own), *map(_median_and_range, columns))
    table.row("Cases at 2x or more", "", *(sum(times >= 2 for times in c) for c in columns))


def _cells(result: Result) -> list[str]:
    cells, ours = [], result["ours"]
    for what in ("fit", "predict"):
        cells += [
            f"{duration(ours[f'bare {what}'])} / {duration(ours[what])}",
            duration(result["peer"][what]),
            f"{_shown(ratio(result, f'bare {what}'))} / {_shown(ratio(result, what))}",
        ]
    others = [
        f"{name.split('-')[-1]} {duration(r['fit'])} / {duration(r['predict'])}"
        for name, r in result.items()
        if name not in ("ours", "peer")
    ]
    memory = f"{ours['memory'] / 2**20:,.0f} / {ours['data'] / 2**20:,.0f}"
    return [
        *cells,
        f"{ours['score']:.3f} / {result['peer']['score']:.3f}",
        memory,
        "; ".join(others),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match this")
    parser.add_argument("--no-others", action="store_true", help="skip intelex and LightGBM")
    parser.add_argument("--saved", action="store_true", help="print the saved results")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    np.random.seed(0)  # the peers that are random draw from this
    table = Table(
        "Case",
        "Fit, alone / whole",
        "Peer",
        "Ratio",
        "Predict, alone / whole",
        "Peer",
        "Ratio",
        "Score, ours / peer",
        "Peak / data, MB",
        "Others, fit / predict",
    )
    chosen = {case.name: case for case in all_cases() if re.search(options.pattern, case.name)}
    if options.saved:
        results = json.loads((RESULTS / "training.json").read_text())
        for name in chosen:
            table.row(name, *_cells(results[name]))
    else:
        results = {}
        with running_server(workers=1) as server, server.client() as client:
            for name, case in chosen.items():
                results[name] = measure(case, server, client, not options.no_others)
                save("training", name, results[name])
                table.row(name, *_cells(results[name]))
    summarise({name: results[name] for name in chosen})


if __name__ == "__main__":
    main()
