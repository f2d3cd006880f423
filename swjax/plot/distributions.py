"""One feature's distribution in each group."""

import textwrap
from collections.abc import Sequence
from typing import Any

import jax
import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.report.cells import as_dates, percent, printable, shorten, value_of
from swjax.report.histograms import Histograms
from swjax.report.record import Report

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The settings under which the user's text stays text."""
_DAYS_DRAWN = -400_000, 2_500_000
_FEW_ROWS = 150  # Under this, bins are joined in pairs.
_SPIKE = 12  # A bar this many times as tall as any other would flatten the rest.


def colour_of(group: int) -> str:
    return f"C{group}"  # Beyond ten they repeat, so each range is named too.


def wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(printable(text), width, max_lines=lines, placeholder="…")


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    labels = [textwrap.fill(shorten(name), 18) for name in names]
    ax.set_yticks(range(len(names)), labels, fontsize="small", **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)


def draw_feature(ax: Axes, report: Report, place: int) -> None:
    """The feature at this place in the report's order."""
    feature = report.order[place]
    kind, missing = report.kinds[feature], report.missing[feature]
    notes = {"vector": [report.part_of(feature)], "duration": ["seconds"]}.get(kind, [])
    if kind in ("category", "boolean"):
        names, shares = report.levels_of(feature)
        if kind == "boolean":
            names, shares = (
                ["true, among known" if missing.any() else "true"],
                report.profiles.means[feature][None],
            )
        if missing.any():
            names, shares = [*names, "(missing)"], np.vstack([shares, missing])
        draw_shares(ax, names, shares, [*map(colour_of, range(len(missing)))])
        notes = ["share of rows"]
    elif len(report.groups) == 2:
        histogram = jax.tree.map(lambda array: array[place], report.histograms)
        notes += draw_histogram(ax, histogram, list(map(shorten, report.groups)), kind)
    else:
        _draw_ranges(ax, _on_axis(ax, kind, report.profiles.quantiles[feature]), report.groups)
        notes.append("5%, quartiles and 95%")
    if missing.any() and kind not in ("category", "boolean"):
        shown = [
            f"{percent(m)} of {shorten(g)}" for m, g in zip(missing, report.groups, strict=True)
        ]
        shown = shown if len(shown) == 2 else [f"up to {shown[missing.argmax()]}"]
        notes.append(f"Missing: {', '.join(shown)}")
    label_below(ax, notes)
    ax.set_title(textwrap.fill(shorten(report.name_of(feature)), 30), **PLAIN)


def label_below(ax: Axes, notes: Sequence[str]) -> None:
    width = int(130 * ax.get_position().width) + 8
    ax.set_xlabel("\n".join(wrapped(note, width, 4) for note in notes), fontsize="small", **PLAIN)


def draw_histogram(
    ax: Axes,
    histogram: Histograms,
    groups: Sequence[str],
    kind: str,
    colours: Sequence[str] = ("C0", "C1"),
) -> list[str]:
    """Two groups' counts, and a note for each end of the axis that has rows beyond it.

    Groups of different sizes each get an axis of counts, on which equal shares are equally high.
    """
    counts, totals = histogram.counts[:, 1:-1], histogram.counts.sum(axis=1)
    if not counts.any():
        return ["No values"]
    edges = histogram.edges
    if totals.min() < _FEW_ROWS and counts[:, -8:].any():
        counts, edges = counts[:, ::2] + counts[:, 1::2], edges[::2]
    used = np.flatnonzero(counts.any(axis=0))[-1] + 1
    counts, edges = counts[:, :used], _on_axis(ax, kind, edges[: used + 1])
    shares = ratio(counts, totals[:, None])
    second, tallest = np.sort(np.r_[0, shares.max(axis=0)])[-2:]
    is_log = tallest > _SPIKE * second > 0 or (shares > 0).sum() > 3 * (shares > tallest / 50).sum()
    limits = np.array([0.5 / totals.max(), 2 * tallest] if is_log else [0, 1.05 * tallest])
    apart = totals.all() and np.ptp(totals) > 0.15 * totals.max()
    for own, heights, total, name, colour in zip(
        [ax, ax.twinx() if apart else ax], counts, totals, groups, colours, strict=True
    ):
        own.stairs(heights, edges, fill=True, alpha=0.5, color=colour)
        own.set(
            yscale="log" if is_log else "linear", ylim=limits * (total if apart else totals.max())
        )
        own.set_ylabel(
            f"rows of {name}" if apart else "rows", color=colour if apart else "0", **PLAIN
        )
        if not is_log:
            own.yaxis.set_major_locator(MaxNLocator(5, integer=True))

    notes = []
    for end, word, marker in (0, "Below", "<"), (-1, "Above", ">"):
        if (beyond := histogram.counts[:, end]).any():
            ax.plot(abs(end), 0.03, marker, color="0.1", transform=ax.transAxes, clip_on=False)
            rows = ", ".join(
                f"{int(np.ceil(n - 0.01)):,} of {g}" for n, g in zip(beyond, groups, strict=True)
            )
            farthest = value_of(kind, histogram.extremes[end], np.ptp(histogram.extremes))
            notes.append(f"{word} the axis: {rows}, as far as {farthest}")
    if notes and kind == "number" and histogram.extremes[0] >= 0:
        notes[-1] += f", with {percent(histogram.share_above)} of the total"
    return notes


def draw_shares(ax: Axes, names: Sequence[str], shares: Array, colours: Sequence[str]) -> None:
    height = 0.8 / shares.shape[1]
    for group, (own, colour) in enumerate(zip(shares.T, colours, strict=True)):
        places = np.arange(len(names)) - 0.4 + height * (group + 0.5)
        ax.barh(places, own, height, color=colour)
    label_rows(ax, names)


def _on_axis(ax: Axes, kind: str, values: Array) -> Array:
    """The values as the axis takes them, which for dates is then set to show dates."""
    if kind != "date":
        return values
    ticks = matplotlib.dates.AutoDateLocator(minticks=2, maxticks=5)
    ax.xaxis.set(major_locator=ticks, major_formatter=matplotlib.dates.ConciseDateFormatter(ticks))
    # Sentinels such as the year 9999 would push the axis past the last valid date.
    return matplotlib.dates.date2num(as_dates(values.clip(*_DAYS_DRAWN)))


def _draw_ranges(ax: Axes, quantiles: Array, groups: Sequence[str]) -> None:
    low, first, median, third, high = quantiles.T
    places = range(len(quantiles))
    colours = list(map(colour_of, places))
    ax.hlines(places, low, high, colours, linewidth=1)
    ax.hlines(places, first, third, colours, linewidth=5)
    ax.scatter(median, places, color="0.1", marker="|", zorder=3)
    label_rows(ax, groups)
    ax.tick_params("y", labelsize=min(9, 150 / len(groups)))
