"""The compiled steps of the engine. Sizes are traced, so a size class shares them."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from swjax.compilation import compiled
from swjax.labels import Labels, take
from swjax.numerics import namespace, numpy_or_jit
from swjax.permutation.draws import draw_splits, list_splits, random_order
from swjax.permutation.layout import Layout
from swjax.permutation.plan import Scheme
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic, SummedStatistic
from swjax.randomness import Purpose, private_key

# XLA otherwise fills half of an AVX-512 register. Only an outermost `jit` can take options.
_WIDEST_VECTORS = {"xla_cpu_prefer_vector_width": 512}


class Batching(NamedTuple):
    """The static part of a run."""

    statistic: Statistic
    scheme: Scheme
    size: int


class Source(NamedTuple):
    """Where a run's splits come from.

    Attributes:
        layout: With the rows in the order that the statistic has them.
        order: Which of the pooled rows stands at each of those places.
        in_x: The observed labels, in that order.
    """

    key: jax.Array
    layout: Layout
    order: jax.Array
    in_x: jax.Array
    num_splits: jax.Array
    listed: jax.Array


class Roles(NamedTuple):
    """For each row, what follows from the layout. ``rank`` counts the real rows up to it."""

    rank: Any
    stratum: Any
    share: Any
    in_x: Any


@numpy_or_jit()
def roles_in(layout: Layout) -> Roles:
    xp, real = namespace(layout), layout.real
    stratum, units_in_x, units = (of_unit[layout.unit] for of_unit in layout.strata())
    share = xp.where(real, units_in_x / xp.maximum(units, 1), 0)
    return Roles(
        xp.cumsum(real, dtype=np.int32), stratum, share, real & (layout.unit - stratum < units_in_x)
    )


@compiled()
def shuffle_order(key: jax.Array, real: jax.Array, rank: Any = None) -> jax.Array:
    """The real rows in random order, and then the others.

    x comes first in the pool, so until the rows are shuffled their order gives the labels away.
    """
    rank = jnp.cumsum(real, dtype=np.int32) if rank is None else rank
    return random_order(private_key(key, Purpose.SHUFFLE), ~real, rank)


@compiled("statistic")
def prepare(
    key: jax.Array,
    rows: Any,
    settings: Any,
    layout: Layout,
    roles: Roles,
    count: Any,
    listed: Any,
    statistic: Statistic,
) -> tuple[Any, Source]:
    """Shuffle the rows, and let the statistic do what needs no labels."""
    statistic_key, split_key = jax.random.split(key)
    order, real, unit = jnp.arange(len(layout.real)), layout.real, layout.unit
    if not statistic.ignores_order:
        order = shuffle_order(key, real, roles.rank)
        rows, real, unit, roles = jax.tree.map(lambda a: take(a, order), (rows, real, unit, roles))
    layout = layout._replace(real=real, unit=unit)
    source = Source(
        private_key(split_key, Purpose.SPLITS), layout, order, roles.in_x, count, listed
    )
    pooled = Shuffled(rows, real, unit, roles.stratum, roles.share)
    return statistic.prepare(statistic_key, pooled, settings), source


def evaluate(state: Any, source: Source, first: Any, batching: Batching) -> Evaluation:
    """The statistic on the batch of splits that starts at number ``first``."""
    labels = draw(source, first, batching)
    return _scaled(batching.statistic.evaluate(state, labels), labels, source, batching)


evaluate_now = compiled("batching", options=_WIDEST_VECTORS)(evaluate)


@compiled("batching")
def begin(state: Any, source: Source, first: Any, batching: Batching) -> tuple[Labels, Any]:
    """With ``add`` and ``finish``, ``evaluate`` in steps."""
    labels, statistic = draw(source, first, batching), cast(SummedStatistic, batching.statistic)
    return labels, statistic.empty_sums(state, labels)


def draw(source: Source, first: Any, batching: Batching) -> Labels:
    layout, (statistic, scheme, size) = source.layout, batching
    offsets = jnp.arange(-statistic.pilot, size, dtype=np.int32)
    numbers = jnp.where(offsets < 0, offsets, first + offsets)
    if scheme.listed is False:
        words = draw_splits(source.key, layout, numbers)
    else:
        words = list_splits(layout, source.num_splits, numbers, source.listed)
        if scheme.listed is None or statistic.pilot:
            drawn = draw_splits(source.key, layout, numbers)
            words = jnp.where(source.listed & (numbers >= 0), words, drawn)

    total, n = layout.real.sum(dtype=np.int32), source.in_x.sum(dtype=np.int32)[None]
    labels = Labels(words, layout.unit, layout.real, n, total - n, numbers)
    if scheme.clustered:
        n = labels.in_x().sum(axis=0, dtype=np.int32)
    return labels._replace(n=n, m=total - n)


@compiled("statistic", options=_WIDEST_VECTORS)
def add(
    state: Any, labels: Labels, sums: Any, start: Any, stop: Any, statistic: SummedStatistic
) -> Any:
    return statistic.add(state, labels, sums, start, stop)


@compiled("batching")
def finish(state: Any, source: Source, labels: Labels, sums: Any, batching: Batching) -> Evaluation:
    statistic = cast(SummedStatistic, batching.statistic)
    return _scaled(statistic.finish(state, labels, sums), labels, source, batching)


def _scaled(found: Evaluation, labels: Labels, source: Source, batching: Batching) -> Evaluation:
    """Bring splits of other sizes to the scale of the observed one."""
    if not (batching.scheme.clustered and batching.statistic.degree):
        return found
    n, m = (size.astype(found.values.dtype) for size in (labels.n, labels.m))
    observed = source.in_x.sum().astype(n.dtype)
    ratio = n * m / (observed * (n + m - observed))
    return found._replace(values=found.values * ratio ** (batching.statistic.degree / 2))
