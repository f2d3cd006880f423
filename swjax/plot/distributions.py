"""One feature's distribution in each group."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes

from swjax.report import Report
from swjax.report.cells import as_dates, percent, shorten

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The settings under which the user's text stays text."""
_MOST_OVERLAID, _BINS, _DAYS_DRAWN = 3, 20, (-400_000, 2_500_000)


def colour_of(group: int) -> str:
    return f"C{group}"  # beyond ten they repeat, so each range is named too


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    labels = [textwrap.fill(shorten(name), 18) for name in names]
    ax.set_yticks(range(len(names)), labels, fontsize="small", **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)


def draw_feature(ax: Axes, report: Report, feature: int) -> None:
    kind, missing = report.kinds[feature], report.missing[feature]
    title = textwrap.fill(shorten(report.name_of(feature)), 22)
    quantiles, means = report.profiles.quantiles[feature], report.profiles.means[feature]
    if kind in ("category", "boolean"):
        names, shares = report.levels_of(feature)
        if kind == "boolean":
            names, shares = ["true"], means[None] * (1 - missing)
        if missing.any():
            names, shares = [*names, "(missing)"], np.vstack([shares, missing])
        _draw_shares(ax, names, shares)
    else:
        if kind == "date":
            # Sentinels such as the year 9999 would push the axis past the last valid date.
            quantiles = matplotlib.dates.date2num(as_dates(quantiles.clip(*_DAYS_DRAWN)))
            ticks = matplotlib.dates.AutoDateLocator(minticks=2, maxticks=5)
            ax.xaxis.set(
                major_locator=ticks, major_formatter=matplotlib.dates.ConciseDateFormatter(ticks)
            )
        if len(quantiles) <= _MOST_OVERLAID:
            draw_histograms(ax, quantiles)
        else:
            _draw_ranges(ax, quantiles, report.groups)
        notes = {"vector": ["its most changed entry"], "duration": ["seconds"]}.get(kind, [])
        if missing.any():
            shown = missing if len(missing) <= _MOST_OVERLAID else [missing.min(), missing.max()]
            joint = " / " if len(missing) <= _MOST_OVERLAID else " to "
            notes.append(f"missing: {joint.join(map(percent, shown))}")
        ax.set_xlabel("\n".join(notes))
    ax.set_title(title, **PLAIN)


def draw_histograms(ax: Axes, samples: Any) -> None:
    """Of each group's values, or of evenly spaced quantiles that stand for them."""
    known = {k: values for k, values in enumerate(samples) if not np.isnan(values).all()}
    if not known:
        return
    # Far rows go in the end bins, so that they do not squeeze the rest into one.
    ends = np.array([np.quantile(values, [0.01, 0.99]) for values in known.values()])
    pooled = np.concatenate(list(known.values()))
    low, high = (ends.min(), ends.max()) if np.ptp(ends) else (pooled.min(), pooled.max())
    if high - low < 1e-12 * abs(low):  # too narrow for floats to divide
        low, high = low - 1e-12 * abs(low), high + 1e-12 * abs(low)
    edges = np.histogram_bin_edges([low, high], _BINS)
    if np.mean(pooled % 1 == 0) > 0.95:  # every bin holds as many whole numbers
        width = np.ceil((high - low + 1) / _BINS)
        edges = np.floor(low) - 0.5 + width * np.arange((high - low + 1) // width + 2)
    for group, values in known.items():
        shares = np.histogram(values.clip(low, high), edges)[0] / len(values)
        ax.stairs(shares, edges, fill=True, alpha=0.5, color=colour_of(group))
    ax.set_ylabel("share of rows")


def _draw_ranges(ax: Axes, quantiles: np.ndarray, groups: Sequence[str]) -> None:
    low, first, median, third, high = np.quantile(quantiles, [0.05, 0.25, 0.5, 0.75, 0.95], axis=1)
    places = range(len(quantiles))
    colours = list(map(colour_of, places))
    ax.hlines(places, low, high, colours, linewidth=1)
    ax.hlines(places, first, third, colours, linewidth=5)
    ax.scatter(median, places, color="0.1", marker="|", zorder=3)
    label_rows(ax, groups)
    ax.tick_params("y", labelsize=min(9, 150 / len(groups)))
    ax.set_ylabel("5%, quartiles and 95%")


def _draw_shares(ax: Axes, names: Sequence[str], shares: np.ndarray) -> None:
    height = 0.8 / shares.shape[1]
    for group, own in enumerate(shares.T):
        places = np.arange(len(names)) - 0.4 + height * (group + 0.5)
        ax.barh(places, own, height, color=colour_of(group))
    label_rows(ax, names)
    ax.set_xlabel("share of rows")
