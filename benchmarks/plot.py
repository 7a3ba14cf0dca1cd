"""Draws the saved results of the training benchmark as docs/images/speed.png."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.report import RESULTS
from benchmarks.training import algorithm_of, ratio

OURS, SECOND, PEER = "#1f5fbf", "#d9822b", "#9aa3ad"
TICKS = 0.01, 0.1, 0.5, 1, 2, 5, 10, 30


def main() -> None:
    training = json.loads((RESULTS / "training.json").read_text())
    figure = Figure((6.1, 4.8), layout="constrained")
    axes = figure.subplots()
    algorithms = sorted(set(map(algorithm_of, training)), reverse=True)
    measures = (("bare fit", "the fit alone", OURS, 0.15), ("fit", "a whole Train", SECOND, -0.15))
    for what, label, colour, offset in measures:
        places = [algorithms.index(algorithm_of(name)) + offset for name in training]
        axes.scatter([ratio(r, what) for r in training.values()], places, 22, colour, label=label)
    for times, style in ((1, "-"), (2, ":")):
        axes.axvline(times, color=PEER, linestyle=style, zorder=0)
    axes.set(xscale="log", title="Times as fast as scikit-learn, one dot for each data set")
    axes.set_xticks(TICKS, [f"{t}x" for t in TICKS])
    axes.set_yticks(range(len(algorithms)), algorithms)
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parent.parent / "docs/images/speed.png", dpi=90)


if __name__ == "__main__":
    main()
