"""The numbers and names behind a report. It holds no rows, so a result stays small."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.inputs import Features, Pair
from swjax.report.levels import MovedLevels, find_moved
from swjax.report.profiles import Profiles, profile_columns
from swjax.report.repeats import Repeats, count_repeats


@jax.tree_util.register_static
class Texts(tuple[str, ...]):
    """Text that can pass through ``jit`` and ``vmap`` inside a result."""


class Findings(NamedTuple):
    """The most changed relation of each of V kinds.

    Attributes:
        phrases: What to call each, as a format for its features' names, one by one or ``all``.
        features: (V, 3) their places, with the first repeated if they are fewer.
        pvalues: (V,) adjusted p-values.
        leads: (V,) how far its z-score is above those of its features alone.
    """

    phrases: Texts
    features: Any
    pvalues: Any
    leads: Any


class Slice(NamedTuple):
    """What the most telling slice is made of.

    Attributes:
        correlations: (F,) its correlation with each feature's normal scores.
        finding: Its place among the findings, or -1.
    """

    correlations: Any
    finding: Any


class Report(NamedTuple):
    """For F features in K groups. Its structure and shapes follow from the tables' schema.

    Attributes:
        names, kinds: Of the features. Those of plain arrays have no names.
        left_out, reasons: The columns that are no features, and why.
        profiles: Of each feature's values, or of a vector's most changed entry.
        entries: (F,) the place of that entry in its vector, and 0 for other features.
        sizes: (F,) the size of the largest change among each feature's columns.
        missing: (F, K) shares of rows.
        levels: For each category, the levels that moved most.
        repeats: The exact copies among the rows, unless the design expects some.
        counted, given: (K,) the rows that took part, and those that each group came with.
        alpha: The test's level.
        smallest_pvalue: The least that the splits can give, if the test reports that.
        view_scores: Each view's log evidence, if the test has views.
    """

    groups: Texts
    names: Texts
    kinds: Texts
    left_out: Texts
    reasons: Texts
    profiles: Profiles
    entries: Any
    sizes: Any
    missing: Any
    levels: dict[int, MovedLevels]
    repeats: Repeats | None
    counted: Any
    given: Any
    alpha: Any = 0.05
    smallest_pvalue: Any = 0.0
    view_scores: Any = None
    findings: Findings | None = None
    slice: Slice | None = None

    def name_of(self, feature: int) -> str:
        return self.names[feature] if self.names else f"feature {feature}"

    def levels_of(self, feature: int) -> tuple[list[str], np.ndarray]:
        """The names and (levels, K) shares of a category's most changed levels."""
        if feature in self.levels:
            return self.levels[feature].listed()
        return [], np.zeros((0, len(self.groups)))

    def phrase_of(self, finding: int) -> str:
        assert self.findings is not None
        names = [self.name_of(feature) for feature in self.findings.features[finding]]
        *others, last = dict.fromkeys(names)
        listed = f"{', '.join(others)} and {last}" if others else last
        return self.findings.phrases[finding].format(*names, all=listed)


def leading_view(view_scores: Any) -> Any:
    """The view with most evidence. A gross change fills them all, and then the simplest leads."""
    most = view_scores.max()
    return (view_scores >= most - 0.4 * (most - 10).clip(0)).argmax()


def name_of_group(group: Any) -> str:
    return str(group).removesuffix(" 00:00:00" * (not isinstance(group, str)))


def describe(
    pair: Pair,
    features: Features,
    members: Any,
    groups: Iterable[Any],
    dependent: bool = False,
    given: Sequence[int] | None = None,
) -> Report:
    """The report on the groups whose rows (K, N) ``members`` marks.

    Args:
        dependent: Whether the design says that rows depend on each other, as copies do.
        given: How many rows each group had before the design left any out.
    """
    counts = members.sum(axis=1)
    missing = xp.zeros((len(features.kinds), len(members)))
    if features.gaps:
        shares = xp.stack(
            [(members & gaps).sum(axis=1) / counts for gaps in features.gaps.values()]
        )
        missing = np.equal.outer(range(len(missing)), list(features.gaps)) @ shares
    profiles = profile_columns(pair, features, members)
    first, entries = _columns_to_show(features, profiles.sizes)
    return Report(
        groups=Texts(map(name_of_group, groups)),
        names=Texts(map(str, features.names or ())),
        kinds=Texts(features.kinds),
        left_out=Texts(str(name) for name, _ in features.left_out),
        reasons=Texts(reason for _, reason in features.left_out),
        profiles=Profiles(*(by_column[first + entries] for by_column in profiles)),
        entries=entries,
        sizes=features.largest(profiles.sizes),
        missing=missing,
        levels={f: find_moved(c, features.levels[f], members) for f, c in features.codes.items()},
        repeats=None if dependent else count_repeats(pair.rows, members),
        counted=counts,
        given=counts if given is None else np.array(given),
    )


def _columns_to_show(features: Features, sizes: Any) -> tuple[np.ndarray, Any]:
    """Each feature's first column, and how far after it a vector's most changed entry stands."""
    first = np.searchsorted(features.owners[features.owners >= 0], range(len(features.kinds)))
    entries = np.zeros(len(first), np.int32)
    for feature in np.flatnonzero(np.array(features.kinds) == "vector"):
        own = (features.owners == feature) & features.is_value
        entries = entries + (np.arange(len(first)) == feature) * sizes[own].argmax()
    return first, entries
