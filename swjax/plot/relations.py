"""A relation between columns, in both samples."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.plot.distributions import PLAIN, draw_histogram, draw_shares, label_below, wrapped
from swjax.report.findings import Axis, Finding


def draw_finding(ax: Axes, finding: Finding, colours: Sequence[str]) -> None:
    tables, (first, *_) = finding.tables, finding.axes
    if finding.picture == "histogram":
        notes = draw_histogram(ax, tables.histograms, finding.sides, "residual", colours)
        label_below(ax, [finding.line, *notes])
    elif finding.picture == "share":
        means = tables.sums.sum(axis=1) / tables.by_size.sum(axis=1)
        draw_shares(ax, [""], means[None], colours)
        label_below(ax, [finding.line])
    elif finding.picture == "trend":
        _draw_trend(ax, finding, colours)
    else:
        _draw_plane(ax, finding, colours)
    ax.set_title(
        wrapped(finding.phrase or f"{first.name}, given the other columns", 34, 2), **PLAIN
    )


def _draw_trend(ax: Axes, finding: Finding, colours: Sequence[str]) -> None:
    """The line's mean along the second column, with two standard errors either side."""
    tables, second = finding.tables, finding.axes[1]
    filled = tables.by_second.any(axis=(0, 1))
    for side, (counts, sums, colour) in enumerate(
        zip(tables.by_second, tables.sums, colours, strict=True)
    ):
        rows = counts.sum(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            means, centres = sums / rows, tables.centres[3, :, None]
            spread = ((centres - centres.T @ counts / rows) ** 2 * counts).sum(axis=0) / (rows - 1)
            errors = 2 * (spread / rows).clip(0) ** 0.5
        places = np.arange(int(filled.sum())) + 0.2 * side - 0.1
        means = np.where(rows >= 3, means, np.nan)[filled]
        ax.errorbar(
            places,
            means,
            np.nan_to_num(errors[filled], posinf=0),
            fmt="o",
            color=colour,
            markersize=4,
        )
    ax.set_xlim(-0.6, int(filled.sum()) - 0.4)
    ax.axhline(0, color="0.6", linewidth=0.8)
    _label_bins(ax.xaxis, second, filled)
    label_below(ax, [_title_of(second), "Means, with two standard errors either side"])
    ax.set_ylabel(wrapped(finding.line, 30), fontsize="small", **PLAIN)


def _draw_plane(ax: Axes, finding: Finding, colours: Sequence[str]) -> None:
    """The samples side by side, with a disc for each cell whose area is its share of the rows."""
    joint, (first, second, *_) = finding.tables.joint.sum(axis=3), finding.axes
    up, across = joint.any(axis=(0, 2)), joint.any(axis=(0, 1))
    shares = ratio(joint, joint.sum(axis=(1, 2), keepdims=True))[:, up][:, :, across]
    rows, columns = np.indices(shares.shape[1:])
    largest = min(150 / max(shares.shape[1:]), 30) ** 2
    for side, (own, colour) in enumerate(zip(shares, colours, strict=True)):
        half = ax.inset_axes((0.51 * side, 0, 0.49, 1))
        half.scatter(columns, rows, largest * own / shares.max(), color=colour, linewidths=0)
        half.set(xlim=(-0.8, across.sum() - 0.2), ylim=(-0.8, up.sum() - 0.2), yticks=[])
        _label_bins(half.xaxis, second, across, 3)
        half.set_xlabel("")
        if side == 0:
            _label_bins(half.yaxis, first, up)
    where = f", among rows where {finding.line}" * bool(finding.line)
    label_below(ax, [_title_of(second), f"A disc's area is its share of the sample{where}"])
    ax.set(frame_on=False, xticks=[], yticks=[])
    ax.xaxis.labelpad = 22


def _title_of(axis: Axis) -> str:
    return axis.mark or f"{axis.name}, not to scale"


def _label_bins(drawn: PlotAxis, axis: Axis, filled: Array, count: int = 5) -> None:
    """Bins stand evenly, so the axis follows the ranks. Its ticks are their mean values."""
    centres = axis.centres[filled]
    places = np.unique((np.linspace(0.1, 0.9, count) * len(centres)).astype(int))
    labels = [
        ("yes" if centre > 0.5 else "no") if axis.mark else axis.value(centre)
        for centre in centres[places]
    ]
    drawn.set_ticks(places, labels, fontsize="small", rotation=20 * (axis.kind == "date"), **PLAIN)
    drawn.set_label_text(_title_of(axis), fontsize="small", **PLAIN)
