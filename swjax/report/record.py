"""The numbers and names behind a report. It holds no rows, so a result stays small."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.inputs import Features, Pair
from swjax.numerics import namespace
from swjax.report.profiles import Profiles, profile_columns

_LEVELS = 8


@jax.tree_util.register_static
class Texts(tuple[str, ...]):
    """Text that can pass through ``jit`` and ``vmap`` inside a result."""


class Findings(NamedTuple):
    """The most changed relation of each of V kinds.

    Attributes:
        phrases: What to call each, as a format for its features' names, one by one or ``all``.
        features: (V, 3) their places, with the last repeated if they are fewer.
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
    """For F features, held as D columns, in K groups.

    Attributes:
        names, kinds: Of the features. Those of plain arrays have no names.
        owners, is_value: (D,) as in ``Features``.
        sizes: (F,) the size of the largest change among each feature's columns.
        missing: (F, K) shares of rows.
        levels: For each category, the levels that moved most and their (levels, K) shares.
        alpha: The test's level.
        view_scores: Each view's log evidence, if the test has views.
    """

    groups: Texts
    names: Texts
    kinds: Texts
    owners: Any
    is_value: Any
    profiles: Profiles
    sizes: Any
    missing: Any
    levels: dict[int, tuple[Texts, Any]]
    alpha: Any = 0.05
    view_scores: Any = None
    findings: Findings | None = None
    slice: Slice | None = None

    def name_of(self, feature: int) -> str:
        return self.names[feature] if self.names else f"feature {feature}"

    def first_column(self, feature: Any) -> Any:
        return np.searchsorted(self.owners[self.owners >= 0], feature)

    def column_of(self, feature: int) -> int:
        """The feature's column of values, or a vector's most changed one."""
        own = slice(*self.first_column([feature, feature + 1]))
        return own.start + np.where(self.is_value[own], self.profiles.sizes[own], -1).argmax()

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


def describe(pair: Pair, features: Features, members: Any, groups: Iterable[Any]) -> Report:
    """The report on the groups whose rows (K, N) ``members`` marks."""
    xp, counts = namespace(members), members.sum(axis=1)
    profiles = profile_columns(pair, features, members)
    missing = xp.zeros((len(features.kinds), len(members)))
    if features.gaps:
        shares = xp.stack(
            [(members & gaps).sum(axis=1) / counts for gaps in features.gaps.values()]
        )
        missing = np.equal.outer(range(len(missing)), list(features.gaps)) @ shares
    # A traced mask leaves the levels' ranks unknown, and their names cannot wait for it.
    levels = {f: _moved(features, f, members) for f in features.codes if xp is np}
    return Report(
        Texts(map(name_of_group, groups)), Texts(map(str, features.names or ())),
        Texts(features.kinds), features.owners, features.is_value, profiles,
        features.largest(profiles.sizes), missing, levels,
    )  # fmt: skip


def _moved(features: Features, feature: int, members: np.ndarray) -> tuple[Texts, np.ndarray]:
    codes, levels = features.codes[feature], features.levels[feature]
    counts = [np.bincount(codes[own] + 1, minlength=len(levels) + 1) for own in members]
    shares = (counts / members.sum(axis=1, keepdims=True)).T[1:]
    # The change of √share weighs a new or vanished level as its evidence does.
    order = np.lexsort((-shares.sum(axis=1), -np.ptp(shares**0.5, axis=1).round(12)))
    order = order[shares[order].any(axis=1)][:_LEVELS]
    return Texts(levels[level] for level in order), shares[order]
