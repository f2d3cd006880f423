"""One sheet that shows what a test of tables found."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from swjax.inputs import check_count, column_names
from swjax.plot.distributions import (
    PLAIN,
    colour_of,
    draw_feature,
    draw_histogram,
    label_below,
    label_rows,
    wrapped,
)
from swjax.plot.relations import draw_finding
from swjax.report import Report, Texts
from swjax.report.cells import difference_of, printable, shorten
from swjax.report.findings import Finding, findings_of
from swjax.report.histograms import count_in_bins
from swjax.report.notes import basis_of, changes_of
from swjax.report.profiles import profile
from swjax.report.reported import flagged_in, read_report
from swjax.report.study import Study

_PANELS = 4


def differences(
    result: Any,
    *,
    feature_names: Any = None,
    group_names: Sequence[str] | None = None,
    alpha: float | None = None,
    top: int = 10,
) -> Figure:
    """Draw each feature's size and difference, and the distributions and relations that changed.

    Args:
        result: What one call of ``adaptive_test``, ``compare`` or ``feature_tests`` returned.
        feature_names: A name for each feature, or a data frame whose columns name them. By
            default the columns of the tables that were tested, or else numbers.
        group_names: What to call the samples.
        alpha: The level at which to flag features and relations; by default the test's.
        top: How many features to list.
    """
    report, pvalues = read_report(result, group_names, alpha)
    if feature_names is not None:
        names = column_names(feature_names) or list(feature_names)
        names = [name for name in names if str(name) not in report.left_out]
        if len(names) != len(report.kinds):
            raise ValueError(
                f"There are {len(report.kinds)} features but {len(names)} feature_names."
            )
        report = report._replace(names=Texts(map(str, names)))
    flagged, differs = flagged_in(report, pvalues), result.differs(report.alpha)
    verdict, *_ = result.verdict(report)
    changes = changes_of(report, flagged, getattr(result, "view_pvalues", {}), differs)
    if report.repeats is not None:
        changes += report.repeats.notes(tuple(map(shorten, report.groups)), differs)
    text = "\n".join(wrapped(line, 140, 4) for line in [*changes, " ".join(basis_of(report))])
    listed, panels = report.order[: check_count("top", top)], _panels(result, report, len(flagged))

    heights = [0.55 + 0.19 * len(text.splitlines()), 1.0 + 0.3 * len(listed), 3.3]
    figure = plt.figure(figsize=(12, sum(heights) + 0.4), layout="constrained")
    heading, upper, lower = np.ravel(figure.subfigures(3, 1, height_ratios=heights, squeeze=False))
    heading.text(0.01, 0.95, printable(verdict), va="top", size="x-large", **PLAIN)
    heading.text(0.01, 0.95 - 0.38 / heights[0], text, va="top", linespacing=1.35, **PLAIN)
    _draw_sizes(upper.subplots(), report, listed, *[*pvalues.items()][-1])
    axes = lower.subplots(1, max(len(panels), 2), squeeze=False)[0]
    for draw, ax in zip([*panels, Axes.remove], axes, strict=False):
        draw(ax)
    handles = [Patch(color=colour_of(k)) for k in range(len(report.groups))]
    # A zero-width space stops matplotlib from hiding a name that starts with an underscore.
    labels = [f"\u200b{shorten(name)}" for name in report.groups]
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 8))
    plt.setp(legend.get_texts(), **PLAIN)
    return figure


def _panels(result: Any, report: Report, flagged: int) -> list[Callable[[Axes], None]]:
    """Panels go to what changed. If nothing did, they show the features that came nearest."""
    relations = [
        partial(draw_finding, finding=finding, colours=_colours(report, finding))
        for finding in findings_of(report)[: _PANELS - min(flagged, 2)]
    ]
    is_diffuse = not relations and not flagged and result.differs(report.alpha)
    if is_diffuse and hasattr(result, "x_slice"):
        return [partial(_draw_combination, result=result, report=report)]
    count = min(flagged if flagged or relations else 2, _PANELS - len(relations), len(report.order))
    return [
        *(partial(draw_feature, report=report, place=place) for place in range(count)),
        *relations,
    ]


def _colours(report: Report, finding: Finding) -> list[str]:
    if len(report.groups) == 2:
        return [colour_of(0), colour_of(1)]
    return ["0.5", colour_of([*map(shorten, report.groups)].index(finding.sides[1]))]


def _draw_sizes(
    ax: Axes, report: Report, listed: np.ndarray, name: str, pvalues: np.ndarray
) -> None:
    """A bar for each feature, and beside it the p-value and the difference in the user's units."""
    sizes, groups = report.sizes[listed].max(axis=1), [*map(shorten, report.groups)]
    lengths = sizes.clip(max=1.2 * np.max(sizes, where=np.isfinite(sizes), initial=2))
    bars = ax.barh(
        range(len(listed)), lengths, color=np.where(pvalues[listed] <= report.alpha, "C3", "0.75")
    )
    ax.bar_label(
        bars, [f"{size:.2f}".replace("inf", "∞") for size in sizes], padding=3, fontsize="small"
    )
    label_rows(ax, list(map(report.name_of, listed)))
    ax.set_xlim(0, 1.1 * max(float(lengths.max()), 0.5))
    if lengths.max() > 10:
        ax.set(xscale="symlog", xlim=(0, 2 * lengths.max()))
    if len(groups) == 2:
        header = f"{groups[1]} − {groups[0]}, with its 95% interval"
        notes = [difference_of(report, feature) for feature in listed]
    else:
        header = "the group that differs most from the rest"
        notes = [groups[report.sizes[feature].argmax()] for feature in listed]
    lines = [(f"{name[0]} = {pvalues[f]:.2g}", note) for f, note in zip(listed, notes, strict=True)]
    for place, texts in enumerate([("", header), *lines], start=-1):
        for offset, text in zip((10, 85), texts, strict=True):
            ax.annotate(
                text, (1, place), (offset, 0), ax.get_yaxis_transform(), "offset points",
                va="center", annotation_clip=False, style="italic" if place < 0 else "normal",
                **PLAIN,
            )  # fmt: skip
    ax.set_title(
        f"Columns: {np.sum(pvalues <= report.alpha):,} of {len(pvalues):,} flagged", loc="center"
    )
    ax.set_xlabel("size: how far apart the distributions lie, in units of their spread")
    ax.spines[["top", "right"]].set_visible(False)


def _draw_combination(ax: Axes, result: Any, report: Report) -> None:
    """The rows along the combination of columns that tells the samples apart best."""
    line = np.concatenate([result.x_slice, result.y_slice], dtype=float)[None]
    in_x, known = np.arange(line.size) < len(result.x_slice), ~np.isnan(line)
    study = Study(np.stack([in_x, ~in_x]))
    counted = count_in_bins(line, known, study, profile(line, known, study).ends)
    histogram = jax.tree.map(lambda array: array[0], counted)
    notes = draw_histogram(ax, histogram, [*map(shorten, report.groups)], "score")
    label_below(ax, ["score, in no particular units", *notes])
    ax.set_title("A score that combines the columns")
