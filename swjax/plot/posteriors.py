"""How well posteriors are calibrated."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from swjax.checks.posterior.ranks import names_of, read_record, share_below
from swjax.effects.interval import Z_95
from swjax.inputs import check_count
from swjax.plot.distributions import PLAIN
from swjax.report.cells import shorten

_LEVELS = np.linspace(0, 1, 101)


def calibration(result: Any, *, top: int = 6) -> Figure:
    """Draw how often truths lie in their posteriors' central intervals, and below their quantiles.

    A right posterior stays near 0, and inside the grey band at 95% of the levels.

    Args:
        result: What ``posterior_test`` returned.
        top: How many parameters to draw, the most clearly wrong first.
    """
    result = read_record(result)
    record, names = result.record, names_of(result)
    order = np.lexsort((-record.details.by_parameter, result.parameter_pvalues))
    order = order[: check_count("top", top)]
    shown = record._replace(ranks=type(record.ranks)(*(own[:, order] for own in record.ranks)))
    below = share_below(shown, _LEVELS).mean(axis=1)
    middle = len(_LEVELS) // 2
    panels = {
        "central interval": (
            _LEVELS[::2],
            below[middle:] - below[middle::-1],
            "too wide",
            "too narrow",
        ),
        "quantile": (_LEVELS, below, "too high", "too low"),
    }
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
    for ax, (title, (levels, shares, above, under)) in zip(axes, panels.items(), strict=True):
        band = 100 * Z_95 * np.sqrt(levels * (1 - levels) / len(result.ranks))
        usual = ax.fill_between(100 * levels, -band, band, color="0.9", linewidth=0)
        ax.axhline(0, color="0.3", linewidth=0.8)
        lines = ax.plot(100 * levels, 100 * (shares - levels[:, None]))
        ax.set(xlabel=f"the posterior's {title}, %", xlim=(0, 100))
        for word, height in (above, 0.97), (under, 0.03):
            ax.text(0.02, height, word, color="0.4", va="center", transform=ax.transAxes)
    reach = 1.1 * max(map(abs, axes[0].get_ylim()))
    axes[0].set(
        ylim=(-reach, reach),
        ylabel="% of truths, less the % expected",
        title="Truths inside the interval",
    )
    axes[1].set(title="Truths below the quantile")
    labels = [f"\u200b{shorten(names[j])} (p = {result.parameter_pvalues[j]:.3g})" for j in order]
    labels.append("chance, at any one level (95%)")
    for text in figure.legend([*lines, usual], labels, loc="outside right upper").get_texts():
        text.set(**PLAIN)
    return figure
