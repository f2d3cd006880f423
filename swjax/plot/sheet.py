"""One sheet that shows what a test of tables found."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from swjax.inputs import check_count, column_names
from swjax.plot.distributions import PLAIN, colour_of, draw_feature, draw_histograms, label_rows
from swjax.report import Report, Texts, leading_view
from swjax.report.cells import printable, shorten
from swjax.report.reported import changed, left_out_notes, read_report

_PANELS = 4


def differences(
    result: Any,
    *,
    feature_names: Any = None,
    group_names: Sequence[str] | None = None,
    alpha: float | None = None,
    top: int = 10,
) -> Figure:
    """Draw the most changed features with their distributions, and how the test saw the change.

    Args:
        result: What one call of ``adaptive_test``, ``compare`` or ``feature_tests`` returned.
        feature_names: A name for each feature, or a data frame whose columns name them. By
            default the columns of the tables that were tested, or else numbers.
        group_names: What to call the samples.
        alpha: The level at which to flag views and features; by default the test's.
        top: How many features to list.
    """
    report, pvalues, order = read_report(result, group_names, alpha)
    alpha, order = float(report.alpha), order[: check_count("top", top)]
    if feature_names is not None:
        names = column_names(feature_names) or list(feature_names)
        names = [name for name in names if str(name) not in report.left_out]
        if len(names) != len(report.kinds):
            raise ValueError(
                f"There are {len(report.kinds)} features but {len(names)} feature_names."
            )
        report = report._replace(names=Texts(map(str, names)))

    figure = plt.figure(figsize=(13, 7), layout="constrained")
    heading = [result.verdict(alpha).splitlines()[0]]
    heading += [f"Also changed: {phrase}" for phrase, _ in changed(report, alpha)[:1]]
    heading += left_out_notes(report)
    figure.suptitle("\n".join(_wrapped(line, 110) for line in heading), **PLAIN)
    upper, lower = np.ravel(figure.subfigures(2, 1, squeeze=False))
    count = 1 + (report.view_scores is not None) + 2 * (report.slice is not None)
    axes = upper.subplots(1, count, squeeze=False)[0]
    _draw_sizes(axes[0], report, order, *[*pvalues.items()][-1], alpha)
    if report.view_scores is not None:
        _draw_views(axes[1], result.view_pvalues, report.view_scores, alpha)
    if report.slice is not None:
        _draw_slice(axes[2], result, report)
        _draw_makeup(axes[3], report, report.slice.correlations)
    shown = order[:_PANELS]
    for ax, feature in zip(lower.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        draw_feature(ax, report, feature)
    handles = [Patch(color=colour_of(k)) for k in range(len(report.groups))]
    # A zero-width space stops matplotlib from hiding a name that starts with an underscore.
    labels = [f"\u200b{shorten(name)}" for name in report.groups]
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 5))
    plt.setp(legend.get_texts(), **PLAIN)
    return figure


def _draw_sizes(
    ax: Axes, report: Report, order: np.ndarray, name: str, pvalues: np.ndarray, alpha: float
) -> None:
    sizes = report.sizes[order]
    lengths = sizes.clip(max=1.2 * np.max(sizes, where=np.isfinite(sizes), initial=2))
    colours = np.where(pvalues[order] <= alpha, "C3", "0.7")
    _draw_bars(ax, list(map(report.name_of, order)), lengths, colours, pvalues[order], name[0])
    ax.set_title(f"Features:\n{np.sum(pvalues <= alpha):,} of {len(pvalues):,} flagged")
    for place in np.flatnonzero(np.isinf(sizes)).tolist():
        ax.text(lengths[place], place, "∞ ", color="white", ha="right", va="center", weight="bold")
    if lengths.max() > 10:
        ax.set(xscale="symlog", xlim=(0, (2 * lengths.max()) ** 1.6))
    ax.set_xlabel("size of the change, in sd")


def _draw_views(ax: Axes, views: dict[str, Any], scores: np.ndarray, alpha: float) -> None:
    """Any change shows in several views, as a shift does in products. Only the first says which."""
    order = np.lexsort((-scores, np.arange(len(scores)) != leading_view(scores)))
    pvalues = np.array(list(views.values()))
    colours = np.where(pvalues[order] <= alpha, ["C3", *["0.4"] * (len(order) - 1)], "0.8")
    _draw_bars(
        ax, np.array(list(views))[order].tolist(), scores[order], colours, pvalues[order], "p"
    )
    ax.set_title("The leading view\n(others may only echo it)")
    ax.set_xlabel("log evidence")


def _draw_bars(
    ax: Axes, names: list[str], lengths: np.ndarray, colours: Any, pvalues: np.ndarray, letter: str
) -> None:
    bars = ax.barh(range(len(names)), lengths, color=colours)
    ax.bar_label(bars, [f"{letter} = {p:.2g}" for p in pvalues], padding=2, fontsize="x-small")
    ax.set_xlim(0, 1.6 * lengths.max() or 1)
    label_rows(ax, names)


def _draw_slice(ax: Axes, result: Any, report: Report) -> None:
    assert report.slice is not None
    samples = [np.asarray(values, float) for values in (result.x_slice, result.y_slice)]
    draw_histograms(ax, [values[~np.isnan(values)] for values in samples])
    if report.slice.finding >= 0:  # a subgroup or a misfit leaves most rows at zero
        ax.set_yscale("log")
    source = shorten(list(result.view_pvalues)[int(result.slice_view)])
    made_of = report.phrase_of(report.slice.finding) if report.slice.finding >= 0 else source
    ax.set_title(f"The telling slice:\n{_wrapped(made_of, 26)}", **PLAIN)
    ax.set_xlabel("position")


def _draw_makeup(ax: Axes, report: Report, correlations: np.ndarray) -> None:
    order = np.argsort(-abs(correlations))[:6]
    ax.barh(range(len(order)), correlations[order], color="0.4")
    label_rows(ax, list(map(report.name_of, order)))
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.set(xlim=(-1, 1), xlabel="correlation", title="What the slice\nfollows")


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="…")
