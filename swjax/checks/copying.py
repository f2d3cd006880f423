"""Whether a generator copies its training rows, after Meehan, Chaudhuri and Dasgupta (2020).

A real row is scored by how near a generated row lies to it, beside the nearest other real one.
That sees training and held-out rows as one pool, so the scores can be permuted. Every fitted model
leans a little towards its training rows, so only near copies count.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.checks.neighbours import nearest
from swjax.core import xp
from swjax.core.edge import as_result, nan_unless, on_host, public, require, short_repr
from swjax.core.numerics import Array, default_float
from swjax.core.powers import ratio
from swjax.core.sorting import sort_values
from swjax.inputs import Data, Features, Kinds, Pair, check_key, read_tables
from swjax.permutation.plan import check_settings
from swjax.two_sample.adaptive.columns import centre_and_spread
from swjax.two_sample.custom import permutation_test

MAX_ROWS = 500_000
# A near copy lies within one of these shares of the way to its original's nearest neighbour.
_NEARNESS = np.array([1e-3, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2], np.float32)
_FARTHEST = 1e6  # in spreads


class CopyingResult(NamedTuple):
    """The fields of ``TwoSampleResult``, and what was copied.

    Attributes:
        share: The share of generated rows that are near copies of training rows, beyond those
            that lie as near by chance. It is 0 unless any are ``copied``.
        scores: For each generated row, 1 less its distance to the nearest training row, over that
            row's distance to the nearest other real one. It is 1 for an exact copy, and 0 if that
            is negative or a held-out row lies as near.
        nearest: The place of that training row.
        copied: Which generated rows score high enough to be counted, if the test rejects or they
            are far more than chance gives.
    """

    statistic: jax.Array
    pvalue: jax.Array
    reject: jax.Array
    critical_value: jax.Array
    null_distribution: jax.Array
    share: jax.Array
    scores: jax.Array
    nearest: jax.Array
    copied: jax.Array

    def __repr__(self) -> str:
        return short_repr(self, ("statistic", "pvalue", "reject", "share"))


@public
def copying_test(
    key: jax.Array,
    generated: Data,
    training: Data,
    held_out: Data,
    *,
    kinds: Kinds | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    stop_after: int | None = None,
) -> CopyingResult:
    """Test whether generated rows nearly copy training rows more often than held-out ones.

    The level is exact if the real rows were split at random. Passing says nothing about privacy.

    Args:
        key: A PRNG key, for the permutations.
        generated, training, held_out: Arrays or tables, of at most 500,000 rows in all. The
            generator must have seen none of ``held_out``.
        kinds, alpha, num_permutations, stop_after: As for ``adaptive_test``.

    Example:
        >>> import jax, swjax
        >>> fresh, training, held_out = jax.random.normal(jax.random.key(1), (3, 200, 10))
        >>> generated = fresh.at[:20].set(training[:20] + 0.01)
        >>> swjax.copying_test(jax.random.key(0), generated, training, held_out)
        CopyingResult(statistic=4.5..., pvalue=0.001, reject=True, share=0.1, ...)
    """
    key, settings = check_key(key), check_settings(alpha, num_permutations, stop_after)
    named = {"training": training, "held_out": held_out, "generated": generated}
    tables = read_tables(named, kinds=kinds, max_rows=MAX_ROWS, advice="Draw subsamples.")
    (n, m, _), (pair, features) = tables.sizes, tables.encode()
    rows = _on_one_scale(pair, features, n + m)
    real, made = rows[: n + m], rows[n + m :]

    spacing = nearest(real, real, distinct=True)[0]
    valid = pair.valid & require(
        xp.isfinite(spacing).all(), "All the real rows are equal, so none can be singled out."
    )
    is_copied = nearest(real, made)[0][:, None] <= _NEARNESS * spacing[:, None]
    marks = nan_unless(valid, is_copied.astype(default_float()))
    options: dict = dict(zip(("alpha", "num_permutations", "stop_after"), settings, strict=True))
    result = on_host(permutation_test(key, marks[:n], marks[n:], _largest_excess, **options))

    (to_training, source), (to_held_out, other) = nearest(made, real[:n]), nearest(made, real[n:])
    reaches = to_training / spacing[source], to_held_out / spacing[n + other]
    of_training = xp.where(to_training < to_held_out, reaches[0], np.inf)
    # By chance, training rows make up their own share of the real rows that lie nearest.
    in_training = _repeats(real[:n])[source] * (to_training <= to_held_out)
    in_held_out = _repeats(real[n:])[other] * (to_held_out <= to_training)
    beyond_chance = ratio(in_training - in_held_out * n / m, in_training + in_held_out)
    is_near = xp.where(in_training > 0, *reaches)[:, None] <= _NEARNESS
    excess, noise = (beyond_chance[:, None] * is_near).sum(axis=0), (is_near.sum(0) * n / m) ** 0.5
    # A wider reach takes in more copies, and more that are near by chance.
    reach = (excess - 2 * noise).argmax()
    # A few rows that are copied very often cannot make the p-value small, but are still copied.
    is_clear = result.reject | (excess[reach] > 4 * noise[reach])
    copied = valid & is_clear & (of_training <= xp.take(_NEARNESS, reach))
    share = (is_clear * excess[reach] / len(made)).clip(0, 1)
    share, scores = nan_unless(valid, (share, (1 - of_training).clip(0)))
    return as_result(CopyingResult(*result, share, scores, source, copied))


def _repeats(rows: Array) -> Array:
    """How often each row occurs. Equal rows have one projection, and others as good as never do."""
    direction = np.sqrt(np.arange(2, rows.shape[1] + 2) + np.pi)
    places = xp.sum(rows * direction.astype(xp.finest_float(rows)), axis=1)
    ordered = xp.sort(places)
    return xp.searchsorted(ordered, places, side="right") - xp.searchsorted(ordered, places)


def _largest_excess(marks: jax.Array, in_training: jax.Array) -> jax.Array:
    """The largest z-score of the training rows' share of those that are marked."""
    share, counts = in_training.mean(dtype=marks.dtype), marks.sum(axis=0)
    spread = share * (1 - share) * counts * (1 - counts / len(marks))
    excess = xp.matmul(in_training.astype(marks.dtype), marks) - share * counts
    return ratio(excess, jnp.sqrt(spread)).max().clip(0)


def _on_one_scale(pair: Pair, features: Features, real: int) -> Array:
    """The rows in spreads of the first ``real`` ones, so that no column's unit drowns the others.

    A column that varies less than most is not stretched, or noise in the dark corners of an image
    would hide that it is a copy. One that is constant among the real rows does not count.
    """

    def of_block(own: slice) -> tuple[Array, Array]:
        ordered = sort_values(pair.rows[:real, own].T / 4)
        return centre_and_spread(ordered, np.ones(real, bool), np.int32(real))

    centres, spreads = (own[:, 0] for own in xp.by_columns(of_block, pair.rows))
    counted = features.is_value & (spreads > 0)
    usual = xp.sort(xp.where(counted, spreads, np.inf))[xp.maximum(counted.sum() - 1, 0) // 2]
    gains = ratio(1, xp.where(counted, xp.maximum(spreads, usual), spreads))

    def scaled(own: slice) -> Array:
        rows = (pair.rows[own] / 4 - centres) * gains
        return rows.clip(-_FARTHEST, _FARTHEST).astype(default_float())

    return xp.by_blocks(scaled, len(pair.rows), len(gains), pair.rows)
