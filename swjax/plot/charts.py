"""A test's null distribution, and power curves."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike


def null_distribution(result: Any, ax: Axes | None = None) -> Axes:
    """Draw a test's null distribution, with its critical value and the observed statistic.

    Args:
        result: What one call of any test returned.
        ax: Where to draw; a new figure by default.
    """
    null = np.asarray(result.null_distribution, np.float64)
    if null.ndim != 1:
        raise ValueError(f"result holds a batch of tests, of shape {null.shape[:-1]}; pass one.")
    null, statistic = null[~np.isnan(null)], float(result.statistic)  # NaN follows an early stop
    if not (len(null) and np.isfinite(null).all()):
        raise ValueError("result has NaN or infinite statistics, so there is nothing to draw.")
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.hist(null, bins=40, color="0.7", label="permuted")
    ax.axvline(float(result.critical_value), color="0.2", linestyle="--", label="critical value")
    observed, (low, high) = f"observed, p = {float(result.pvalue):.3g}", ax.get_xlim()
    if statistic < 2 * high - low:
        ax.axvline(statistic, color="C3", linewidth=2, label=observed)
    else:  # an axis that reached it would squeeze the histogram into a line
        label, edge = f"{observed},\nfar right at {statistic:.3g}", ax.transAxes
        ax.plot(0.98, 0.5, ">", color="C3", markersize=10, transform=edge, label=label)
    ax.set(xlabel="statistic", ylabel="splits")
    ax.legend()
    return ax


def power_curve(
    sizes: ArrayLike,
    results: Any,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw rejection rates with their intervals. Call it again on the same Axes to compare.

    Args:
        sizes: The sample size, or any other setting, of each result.
        results: What ``power`` or ``type_i_error`` returned for each.
        ax: Where to draw; a new figure by default.
        label: The curve's name in the legend, shown as plain text.
        style: Passed to ``Axes.plot``.
    """
    # One result, or a batch of them from vmap, counts as a list of one.
    listed = [results] if hasattr(results, "rate") else results
    rates = np.hstack([np.array([r.rate, r.low, r.high]).reshape(3, -1) for r in listed])
    sizes = np.ravel(sizes)
    if len(sizes) != rates.shape[1]:
        raise ValueError(f"There are {len(sizes)} sizes but {rates.shape[1]} results.")
    order = np.argsort(sizes)
    sizes, (rate, low, high) = sizes[order], rates[:, order]

    ax = ax or plt.subplots(layout="constrained")[1]
    # matplotlib hides a label that starts with an underscore; a zero-width space prevents that.
    shown = "\u200b" + label if isinstance(label, str) and label.startswith("_") else label
    (line,) = ax.plot(sizes, rate, label=shown, **{"marker": "o", "markersize": 4, **style})
    ax.vlines(sizes, low, high, color=line.get_color(), alpha=0.5, linewidth=1)
    ax.fill_between(sizes, low, high, color=line.get_color(), alpha=0.1, linewidth=0)
    ax.set(xlabel="n", ylabel="power", ylim=(-0.02, 1.02))
    if label is not None:
        for text in ax.legend().get_texts():
            text.set(parse_math=False, usetex=False)
    return ax
