"""The resamplers of a permutation test: splits of two groups, and shuffles of many."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.labels import WORD, Labels, count_ones, pack
from swjax.core.numerics import Array, Index, Tree
from swjax.core.randomness import Purpose, private_key
from swjax.core.xp import total_by
from swjax.permutation.draws import draw_splits, enumerate_splits, shuffle_groups, tilt_splits
from swjax.permutation.layout import Layout
from swjax.permutation.plan import Scheme


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OfTest:
    """A resampler in which replicate 0 is the observed one, and the negative ones are a pilot."""

    key: jax.Array

    @property
    def num_rows(self) -> int:
        """How many labels a replicate holds at once."""
        return 0

    def draw(self, numbers: jax.Array) -> Tree:
        raise NotImplementedError

    def scaled(self, values: jax.Array, batch: Tree, degree: float) -> jax.Array:
        """A statistic of this degree, on the scale that it has for the observed replicate."""
        return values


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OfLayout(OfTest):
    """A resampler of a layout's units. The engine puts its rows in the statistic's order."""

    layout: Layout

    @property
    def num_rows(self) -> int:
        return len(self.layout.mask)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Splits(OfLayout):
    """Splits of two groups, drawn at random or enumerated.

    Attributes:
        n: The rows in x under the observed split.
        pilot: Whether some splits must be random even if the others are enumerated.
        log_ratio: Of each unit, if the splits are tilted.
    """

    n: Array
    num_splits: Array
    enumerated: Array
    scheme: Scheme = field(metadata={"static": True})
    pilot: bool = field(metadata={"static": True})
    log_ratio: Array | None = None

    def draw(self, numbers: jax.Array) -> Labels:
        layout, key = self.layout, private_key(jax.random.split(self.key)[1], Purpose.SPLITS)
        if self.log_ratio is not None:
            words = tilt_splits(key, layout, self.log_ratio, numbers)
        elif self.scheme.enumerated is False:
            words = draw_splits(key, layout, numbers)
        else:
            words = enumerate_splits(layout, self.num_splits, numbers, self.enumerated)
            if self.scheme.enumerated is None or self.pilot:
                drawn = draw_splits(key, layout, numbers)
                words = jnp.where(self.enumerated & (numbers >= 0), words, drawn)
        return _with_sizes(words, layout, numbers, None if self.scheme.clustered else self.n[None])

    def scaled(self, values: jax.Array, batch: Labels, degree: float) -> jax.Array:
        if not (self.scheme.clustered and degree):
            return values
        n, m, observed = (size.astype(values.dtype) for size in (batch.n, batch.m, self.n))
        return values * (n * m / (observed * (n + m - observed))) ** (degree / 2)


class Shuffles(NamedTuple):
    """A batch of shuffles. ``groups`` is (units, shuffles), and ``observed`` is (units,)."""

    groups: jax.Array
    observed: jax.Array
    layout: Layout
    numbers: jax.Array

    def against_the_rest(self, group: Index, clustered: bool) -> tuple[Labels, jax.Array]:
        """The splits in which x is one group, and the share of them that put each row there."""
        layout, is_own = self.layout, self.observed == group
        n = None if clustered else is_own.sum(dtype=np.int32)[None]
        stratum, _, units = layout.strata()
        inside = total_by(stratum, is_own.astype(np.int32))[stratum]
        share = (inside / jnp.maximum(units, 1))[layout.unit] * layout.mask
        return _with_sizes(pack(self.groups == group), layout, self.numbers, n), share


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GroupShuffles(OfLayout):
    """Shuffles of any number of groups. ``of_unit`` holds each unit's group, or -1."""

    of_unit: Array

    def draw(self, numbers: jax.Array) -> Shuffles:
        key = private_key(jax.random.split(self.key)[0], Purpose.GROUPS)
        groups = shuffle_groups(key, self.layout, self.of_unit, numbers)
        return Shuffles(groups, jnp.asarray(self.of_unit), self.layout, numbers)


def _with_sizes(words: jax.Array, layout: Layout, numbers: jax.Array, n: Array | None) -> Labels:
    """Labels with ``n`` rows in x, or if that is None with as many as each split has."""
    n = _count_rows(words, layout) if n is None else n
    return Labels(words, layout.unit, layout.mask, n, layout.mask.sum(dtype=np.int32) - n, numbers)


def _count_rows(words: jax.Array, layout: Layout) -> jax.Array:
    """The rows in x under each split, from one binary digit of the units' sizes at a time."""
    sizes = total_by(layout.unit, jnp.asarray(layout.mask, np.int32))

    def add_digit(digit: jax.Array, total: jax.Array) -> jax.Array:
        has_digit = pack((sizes[:, None] >> digit) & 1)
        return total + (count_ones(words & has_digit).sum(axis=0, dtype=np.int32) << digit)

    start = jnp.zeros(words.shape[1], np.int32)
    return jax.lax.fori_loop(np.int32(0), WORD - jax.lax.clz(sizes.max()), add_digit, start)
