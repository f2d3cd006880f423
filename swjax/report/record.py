"""The numbers and names behind a report. It holds no rows, so a result stays small."""

import itertools
from typing import NamedTuple

import jax
import numpy as np

from swjax.core.numerics import Array
from swjax.report.differences import Differences
from swjax.report.histograms import Histograms
from swjax.report.levels import MovedLevels
from swjax.report.profiles import Profiles
from swjax.report.relations import Relations
from swjax.report.repeats import Repeats


@jax.tree_util.register_static
class Texts(tuple[str, ...]):
    """Text that can pass through ``jit`` and ``vmap`` inside a result."""


class Counts(NamedTuple):
    """What took part in the test, and what the samples came with.

    Attributes:
        rows: (2, K) those that counted in each group, and those that it came with.
        strata, clusters: (2,) likewise, if the design has any.
        one_mix: Whether some stratum holds every group.
        design: Its words among "pairs", "strata", "clusters" and "serial".
        weighted: (2, K) under weights, each group's effective sample size, and the rows of it that
            the test kept.
    """

    rows: Array
    strata: Array | None
    clusters: Array | None
    one_mix: Array
    design: Texts
    weighted: Array | None = None


class Lead(NamedTuple):
    """The view with most evidence.

    Attributes:
        view: Its place among the result's views.
        correlations: (F,) those of its most telling slice with each feature's normal scores.
    """

    view: Array
    correlations: Array | None = None


class Report(NamedTuple):
    """For F features in K groups. Its structure and shapes follow from the tables' schema.

    Attributes:
        names, kinds: Of the features. Those of plain arrays have no names.
        left_out, reasons: The columns that are no features, and why.
        order: (F,) the features, the most clearly changed first.
        profiles: Of each feature's values, or of a vector's most changed entry.
        entries: (pairs of groups, F) the place of that entry in its vector, or that of the level
            that moved most among a category's ``levels``.
        sizes: (F, K) the size of the largest change among each feature's columns.
        differences: (pairs of groups, F), for those values or that level.
        histograms: Of the first few features in the order.
        missing: (F, K) shares of rows.
        levels: For each category, the levels that moved most.
        repeats: The exact copies among the rows, unless the design expects some.
        alpha: The test's level.
        smallest_pvalue: The least that the splits can give, if the test reports that.
        pair_scores: (pairs of groups, F) each feature's z-score in the pair's own test.
    """

    groups: Texts
    names: Texts
    kinds: Texts
    left_out: Texts
    reasons: Texts
    counts: Counts
    order: np.ndarray
    profiles: Profiles
    entries: Array
    sizes: Array
    differences: Differences
    histograms: Histograms
    missing: Array
    levels: dict[int, MovedLevels]
    repeats: Repeats | None
    alpha: float | Array = 0.05
    smallest_pvalue: float | Array = 0.0
    relations: Relations | None = None
    lead: Lead | None = None
    pair_scores: Array | None = None

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of groups, in the order of the differences."""
        return list(itertools.combinations(range(len(self.groups)), 2))

    def name_of(self, feature: int) -> str:
        return self.names[feature] if self.names else f"feature {feature}"

    def part_of(self, feature: int, pair: int = 0) -> str:
        """The level or the entry that a difference is of, if the feature has any."""
        place = int(self.entries[pair, feature])
        if self.kinds[feature] == "vector":
            return f"entry {place}"
        return "".join(self.levels_of(feature)[0][place : place + 1])

    def levels_of(self, feature: int) -> tuple[list[str], Array]:
        """The names and (levels, K) shares of a category's most changed levels."""
        if feature in self.levels:
            return self.levels[feature].named()
        return [], np.zeros((0, len(self.groups)))
