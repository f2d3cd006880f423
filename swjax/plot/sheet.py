"""One sheet that shows what an adaptive test found."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from swjax.inputs import check_count, check_fixed_probability, column_names

_LONGEST_NAME = 32


def differences(
    result: Any, *, feature_names: Any = None, alpha: float = 0.05, top: int = 10
) -> Figure:
    """Draw which kind of difference there is, in which features, and the most telling slice.

    Args:
        result: What one call of ``adaptive_test`` returned.
        feature_names: A name for each feature, or a data frame whose columns name them. By
            default the columns of the frames that were tested, or else numbers.
        alpha: The level at which to flag views and features.
        top: How many features to show.
    """
    if not hasattr(result, "view_pvalues"):
        raise ValueError("result must come from adaptive_test; try plot.null_distribution.")
    if np.ndim(result.pvalue) or np.isnan(result.pvalue):
        raise ValueError("result must be one test with a p-value, not a batch or NaN.")
    alpha, pvalues = check_fixed_probability("alpha", alpha), np.asarray(result.feature_pvalues)
    if feature_names is None:
        feature_names = result.feature_names or [f"feature {j}" for j in range(len(pvalues))]
    names = column_names(feature_names) or list(feature_names)
    if len(names) != len(pvalues):
        raise ValueError(f"There are {len(pvalues)} features but {len(names)} feature_names.")

    figure, (kinds, features, along) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    figure.suptitle(f"Adaptive test: p = {float(result.pvalue):.3g}")
    views = result.view_pvalues
    _draw_pvalues(kinds, list(views), np.array(list(views.values())), alpha)
    kinds.set_title("Kind of difference")
    strongest = np.argsort(-np.asarray(result.feature_scores))[: check_count("top", top)]
    _draw_pvalues(features, [names[j] for j in strongest], pvalues[strongest], alpha)
    features.set_title(f"Features: {np.sum(pvalues <= alpha)} of {len(pvalues)} flagged")
    _draw_slice(along, np.asarray(result.x_slice), np.asarray(result.y_slice))
    source = _shorten(list(views)[int(result.slice_view)])
    along.set_title(f"The most telling slice, from {source}", parse_math=False, usetex=False)
    return figure


def _draw_pvalues(ax: Axes, names: Sequence, pvalues: np.ndarray, alpha: float) -> None:
    shown = np.argsort(pvalues, kind="stable")
    places, found = np.arange(len(shown)), pvalues[shown]
    colours = ["C3" if pvalue <= alpha else "0.6" for pvalue in found]
    ax.hlines(places, 1, found, colors=colours)
    ax.scatter(found, places, c=colours, zorder=3)
    ax.axvline(alpha, color="0.2", linestyle="--", linewidth=1)
    labels = [_shorten(str(names[j])) for j in shown]
    ax.set_yticks(places, labels, parse_math=False, usetex=False)
    ax.set(xscale="log", xlim=(1.3, min(found[0], alpha) / 2), ylim=(len(shown) - 0.5, -0.5))
    ax.set_xlabel(f"adjusted p-value (dashed: {alpha:g})")


def _shorten(name: str) -> str:
    """Cut the middle, since long names tend to differ at their ends."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _draw_slice(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    # Far rows go in the end bins, so that they do not squeeze the rest into one.
    low, high = np.quantile(np.concatenate([x, y]).astype(float), [0.005, 0.995])
    edges = np.histogram_bin_edges([low, high], bins=24)
    for name, values in ("x", x), ("y", y):
        shares = np.full(len(values), 1 / len(values))
        ax.hist(
            np.clip(values.astype(float), low, high),
            edges.tolist(),
            weights=shares,
            alpha=0.55,
            label=name,
        )
    ax.set(xlabel="position", ylabel="share of rows")
    ax.legend()
