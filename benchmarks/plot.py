"""Draws the saved results of the training and serving benchmarks as docs/images/speed.png."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.report import RESULTS
from benchmarks.training import comparison

OURS, SECOND, PEER = "#1f5fbf", "#d9822b", "#9aa3ad"


def main() -> None:
    training = json.loads((RESULTS / "training.json").read_text())
    rates = json.loads((RESULTS / "serving.json").read_text())["one row"]
    figure = Figure((11, 4.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    algorithms = sorted({name.replace(",", " ").split()[0] for name in training}, reverse=True)
    for what, colour, offset in (("fit", OURS, 0.15), ("predict", SECOND, -0.15)):
        pairs = [comparison(result, what) for result in training.values()]
        places = [algorithms.index(name.replace(",", " ").split()[0]) + offset for name in training]
        left.scatter([peer / ours for ours, peer, _ in pairs], places, 22, colour, label=what)
    for ratio, style in ((1, "-"), (2, ":")):
        left.axvline(ratio, color=PEER, linestyle=style, zorder=0)
    left.set(xscale="log", title="Times as fast as scikit-learn, one dot for each data set")
    left.set_xticks(
        [0.2, 0.5, 1, 2, 5, 10, 20, 50, 100],
        [f"{t}x" for t in (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)],
    )
    left.set_yticks(range(len(algorithms)), algorithms)
    left.legend(frameon=False)
    names = sorted(rates, key=rates.get)
    colours = [OURS if name.startswith("Separatrix") else PEER for name in names]
    right.bar_label(
        right.barh(names, [rates[n] for n in names], color=colours), fmt="{:,.0f}", padding=3
    )
    right.set(title="One-row calls a second, on one core", xmargin=0.15)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parent.parent / "docs/images/speed.png", dpi=90)


if __name__ == "__main__":
    main()
