"""The chart of what a step costs."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.measuring import Cost


def draw(by_shape: Mapping[str, Mapping[str, Cost]], path: Path) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, (shape, costs) in zip(figure.subplots(2, 2).flat, by_shape.items(), strict=True):
        ranked = sorted(costs, key=lambda peer: -costs[peer].median)
        medians = [costs[peer].median for peer in ranked]
        bars = axes.barh(ranked, medians, color=["#1f6feb" if peer == "planrun" else "#afb8c1" for peer in ranked])
        axes.bar_label(bars, [f"{median:,.0f} µs" for median in medians], padding=4)
        axes.set_title(shape, loc="left", fontweight="bold", fontsize=10)
        axes.set(xticks=[], xlim=(0, 1.3 * medians[0]))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.suptitle("The cost of one no-op step: less is better, and each panel has its own scale", fontsize=10)
    path.parent.mkdir(exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": "planrun", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
