"""The adaptive test itself."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.inputs import Data, Pool, check_key, column_names, pool_samples, read_pooled_rows
from swjax.permutation.bits import reorder, unpack
from swjax.permutation.decision import adjusted_pvalues, decide
from swjax.permutation.labels import Splits, plan_splits
from swjax.results import short_repr
from swjax.two_sample.adaptive.evidence import (
    TIE,
    inverse_pvalues,
    pool_slices,
    slice_statistics,
    standardise,
)
from swjax.two_sample.adaptive.explain import own_excess, telling_slice
from swjax.two_sample.adaptive.geometry import measure_geometry
from swjax.two_sample.adaptive.views import BUILT_IN, PER_FEATURE, shares_of_level, user_views

MAX_ROWS = 200_000
_SUM_ROUNDING = 1e-5


@jax.tree_util.register_static
class Names(tuple[str, ...]):
    """Text that can pass through ``jit`` and ``vmap`` inside a result."""


class AdaptiveResult(NamedTuple):
    """The fields of ``TwoSampleResult``, and what differs.

    Attributes:
        view_pvalues: A p-value for each kind of difference, by name. Under the null, the
            chance that any is at most alpha is at most alpha.
        feature_pvalues: (d,) p-values, with the same guarantee among the features.
        feature_scores: (d,) z-scores, which order features that share a p-value.
        x_scores, y_scores: A score in [-1, 1] for each row: near 1 where its sample has mass
            that the other lacks, and near 0 where they agree.
        x_slice, y_slice: Each row's place along the most telling slice.
        slice_view: The position in ``view_pvalues`` of the view that the slice comes from.
        feature_names: The column names, if the samples were data frames; otherwise empty.
    """

    statistic: jax.Array
    pvalue: jax.Array
    reject: jax.Array
    critical_value: jax.Array
    null_distribution: jax.Array
    view_pvalues: dict[str, jax.Array]
    feature_pvalues: jax.Array
    feature_scores: jax.Array
    x_scores: jax.Array
    y_scores: jax.Array
    x_slice: jax.Array
    y_slice: jax.Array
    slice_view: jax.Array
    feature_names: Names = Names()

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:4])


def adaptive_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    views: Mapping[str, Callable[[Data], Data]] | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
) -> AdaptiveResult:
    """Test whether ``x`` and ``y`` come from one distribution, and say what differs.

    The pooled rows are sliced in many ways that ignore the labels, and all slices are compared
    over one set of permutations. The level is exact, and no data are held out.

    Args:
        key: A PRNG key, for the permutations and the anchors.
        x, y: Samples of shape (n, d) and (m, d), with n + m at most 200,000.
        views: More views, by name. Each maps the shuffled (n + m, d) pooled rows to
            (n + m, k) values, as an embedding does. It must not know which rows are in x.
        alpha: The level.
        num_permutations: How many random splits to draw.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(1), (2, 20, 3))
        >>> y = y.at[:, 1].add(3)
        >>> result = swjax.adaptive_test(jax.random.key(0), x, y, num_permutations=99)
        >>> (result.feature_pvalues <= 0.05).tolist()
        [False, True, False]
    """
    key, pool = check_key(key), pool_samples(x, y)
    if pool.n + pool.m > MAX_ROWS:
        raise ValueError(
            f"adaptive_test takes {MAX_ROWS:,} rows in x and y together, not {pool.n + pool.m:,}. "
            "Use sw_test, or draw a subsample."
        )
    splits, alpha = plan_splits(pool.n, pool.m, num_permutations, alpha)
    label_key, shuffle = _shuffle(key, pool.n + pool.m)
    viewed = OrderedDict() if views is None else _apply_views(views, x, y, shuffle)
    result = _adaptive_test(label_key, pool, shuffle, viewed, alpha, splits)
    names = column_names(x) or column_names(y) or ()
    return result._replace(feature_names=Names(map(str, names)))


@partial(jax.jit, static_argnames="size")
def _shuffle(key: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """x comes first in the pool, so until rows are shuffled their order gives the labels away."""
    label_key, shuffle_key = jax.random.split(key)
    return label_key, jax.random.permutation(shuffle_key, size)


def _apply_views(
    views: Mapping[str, Callable], x: Data, y: Data, shuffle: jax.Array
) -> OrderedDict[str, Pool]:
    if not isinstance(views, Mapping) or not all(map(callable, views.values())):
        raise ValueError('views must map names to functions, as in {"embedding": embed}.')
    rows, viewed = read_pooled_rows(x, y, shuffle), OrderedDict()
    for name, view in views.items():
        if not isinstance(name, str) or name in {known.name for known in BUILT_IN}:
            raise ValueError(f"A view's name must be text that no built-in view has, not {name!r}.")
        values, called = view(rows.copy()), f"The output of view {name!r}, on the shuffled rows,"
        viewed[name] = pool_samples(values, values, names=(called, called))
        if viewed[name].n != len(rows):
            raise ValueError(f"View {name!r} must return {len(rows)} rows, not {viewed[name].n}.")
    return viewed


@partial(jax.jit, static_argnames="splits")
def _adaptive_test(
    key: jax.Array,
    pool: Pool,
    shuffle: jax.Array,
    viewed: OrderedDict[str, Pool],
    alpha: ArrayLike,
    splits: Splits,
) -> AdaptiveResult:
    labels = splits.packed(key)
    labels = reorder(labels, shuffle[None], labels.shape[1])[0].T
    geometry = measure_geometry(pool.points[shuffle])
    views = list(BUILT_IN)
    for name, values in viewed.items():
        views += user_views(name, values.x)
        pool = pool._replace(valid=pool.valid & values.valid)

    slices = [view.slices(geometry) for view in views]
    statistics = slice_statistics(views, slices, labels, splits)
    pooled = [pool_slices(s, view.pooling) for view, s in zip(views, statistics, strict=True)]
    evidence = inverse_pvalues(jnp.stack(pooled))
    weights = shares_of_level(views, geometry)[:, None]
    # The statistic is minus the log of the views' harmonic mean p-value.
    combined = jnp.log1p(jnp.sum(weights * jnp.maximum(evidence - 1 - _SUM_ROUNDING, 0), axis=0))
    restore = partial(pool.restore, degree=0)
    result = decide(combined, alpha, tolerance=_SUM_ROUNDING, exact=splits.exact, restore=restore)

    names = list(dict.fromkeys(view.name for view in views))
    members = np.array([[view.name == name for view in views] for name in names])
    by_name = jnp.log(jnp.sum((members[:, :, None] * weights[None]) * evidence[None], axis=1))
    by_feature = standardise(jnp.sqrt(statistics[views.index(PER_FEATURE)]))
    in_x = unpack(labels[0], pool.n + pool.m).astype(evidence.dtype)
    lines = jnp.stack(
        [telling_slice(*v, in_x) for v in zip(views, slices, statistics, strict=True)]
    )
    # Every view that beats all the permutations has its say, however large its lead.
    trust = weights * jnp.minimum(evidence[:, :1], splits.total)
    scores = jnp.sum(trust * own_excess(lines, in_x, min(pool.n, pool.m)), axis=0) / trust.sum()
    best_view = by_name[:, 0].argmax()
    in_best_view = jnp.asarray(members)[best_view]
    line = lines[jnp.argmax(in_best_view * weights[:, 0] * evidence[:, 0])]

    def if_valid(values: jax.Array) -> jax.Array:
        return jnp.where(jnp.isnan(result.pvalue), jnp.nan, values)

    def by_sample(values: jax.Array) -> list[jax.Array]:
        return jnp.split(if_valid(values.at[shuffle].set(values)), [pool.n])

    view_pvalues = if_valid(adjusted_pvalues(by_name, alpha, _SUM_ROUNDING))
    (x_scores, y_scores), (x_slice, y_slice) = by_sample(scores), by_sample(line)
    return AdaptiveResult(
        **result._asdict(),
        view_pvalues=OrderedDict(zip(names, view_pvalues, strict=True)),
        feature_pvalues=if_valid(adjusted_pvalues(by_feature, alpha, TIE)),
        feature_scores=if_valid(by_feature[:, 0]),
        x_scores=x_scores,
        y_scores=y_scores,
        x_slice=x_slice,
        y_slice=y_slice,
        slice_view=best_view,
    )
