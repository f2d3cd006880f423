"""Confidence limits for a fitted generator's parameters, from two bootstraps.

Refits to resamples of the rows hold when the model is wrong, but they do not see the fit's bias,
and can only guess at a tail that the data missed. The implicit bootstrap sees both when the model
is right: for each draw of the generator's noise, it finds the parameters whose sample would have
given this estimate. The interval holds what either gives.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import bind, compiled
from swjax.core.driver import map_batches
from swjax.core.edge import as_result, on_host, public, require
from swjax.core.numerics import Array, Tree, even_share
from swjax.core.randomness import Purpose, private_key, random_below
from swjax.effects.interval import Interval, check_confidence, margin, require_variation
from swjax.effects.resampling import require_free, require_units
from swjax.effects.tails import stretch
from swjax.fitting.descent import (
    Descent,
    Generator,
    Loss,
    Optimizer,
    check_descent,
    descend,
    fit_rows,
    follow,
    in_default_float,
)
from swjax.inputs import Data, check_key, read_sample
from swjax.permutation.design import Design

_LARGEST_BATCH, _BATCH_VALUES, _CONTINUED = 25, 2**16, 19


@public
def fit_interval(
    key: jax.Array,
    generator: Generator,
    params: Tree,
    data: Data,
    loss: Loss,
    *,
    optimizer: Optimizer,
    num_steps: int,
    confidence: ArrayLike = 0.95,
    num_samples: int | None = None,
    num_resamples: int = 99,
    design: Design | None = None,
) -> Interval:
    """``fit``'s parameters with confidence limits for each, as three pytrees.

    It fits again to ``num_resamples`` resamples of the rows, and to as many samples of the model.
    The limits allow for the fit's bias, so the estimate need not be in the middle. The guarantee is
    asymptotic, and needs 20 independent rows and an optimiser that converges in ``num_steps``.

    Args:
        design: Only independent rows are supported.

    Raises:
        ValueError: As ``fit`` does, or if the refits show that it had not converged. A traced
            call gives NaN.

    Example:
        >>> import jax, optax, swjax
        >>> def generator(key, mean, n):
        ...     return mean + jax.random.normal(key, (n,))
        >>> data = generator(jax.random.key(0), 3.0, 200)
        >>> _, low, high = swjax.fit_interval(
        ...     jax.random.key(1), generator, 0.0, data, swjax.sliced_wasserstein_distance,
        ...     optimizer=optax.adam(optax.cosine_decay_schedule(0.1, 200)), num_steps=200,
        ... )
        >>> bool(2.7 < low < 3 < high < 3.3)
        True
    """
    confidence, num = check_confidence(confidence, num_resamples, tails=1)
    require_free("fit_interval", design)
    key, rows = check_key(key), read_sample(data, "data")
    require_units("data", len(rows))
    valid = require_variation(rows, np.ones(len(rows), bool))
    rows = in_default_float(rows, detail=0.1 / len(rows) ** 0.5)
    descent = check_descent(key, params, rows, generator, loss, optimizer, num_steps, num_samples)
    estimate = fit_rows(key, params, rows, descent, by_entry=True).params

    most = min(_LARGEST_BATCH, _BATCH_VALUES // (descent.sampler.size + len(rows)) // rows.shape[1])
    batch, estimate = even_share(num, most), on_host(estimate)

    def refit(starts: Tree, turn: int, count: int) -> Tree:
        compute = bind(_refit, key, starts, rows, np.int32(turn), descent=descent)
        return map_batches(compute, count, lambda: batch, "resample")

    refits = refit(jax.tree.map(lambda leaf: xp.repeat(leaf[None], num, axis=0), estimate), 0, num)
    further = refit(refits, 1, min(num, _CONTINUED + -_CONTINUED % batch))
    errors, later = (
        jax.tree.map(lambda fits, first: fits - first, fits, estimate) for fits in (refits, further)
    )
    for converged in jax.tree.leaves(jax.tree.map(_require_convergence, errors, later)):
        valid &= converged

    invert = bind(_invert, key, estimate, descent=descent, count=len(rows))
    sources = map_batches(invert, num, lambda: batch, "resample")
    for leaf in jax.tree.leaves(sources):
        valid &= _require_finite(leaf)

    def limit(side: int, value: Any, error: Array, source: Array) -> Tree:
        by_rows = margin(abs(error), confidence, tails=1)
        by_model = _reach(side * (source - value), confidence)
        # The data say nothing of a parameter that no refit moved.
        reach = xp.where(error.any(axis=0), xp.maximum(by_rows, by_model), np.inf)
        return xp.where(valid, value + side * reach if side else value, np.nan)

    ends = (jax.tree.map(partial(limit, side), estimate, errors, sources) for side in (0, -1, 1))
    return as_result(Interval(*ends))


def _reach(offsets: Array, confidence: Array) -> Tree:
    """The upper end of a central interval, or of a symmetric one if that is higher.

    The symmetric one needs half as many resamples, and stands alone where the other has too few.
    """
    centre = offsets.mean(axis=0)
    symmetric = centre + margin(abs(offsets - centre), confidence, tails=1)
    return xp.fmax(symmetric, margin(offsets, confidence))


def _require_finite(refits: Array) -> Tree:
    return require(
        xp.isfinite(refits).all(),
        "A fit to a resample turned NaN or infinite. Lower the learning rate, and give the "
        "generator parameters that may take any value, such as the logarithm of a scale.",
    )


def _require_convergence(errors: Array, later: Array) -> Tree:
    """From how far each refit moved, and how far the first few had after as many steps again."""
    early = errors[: len(later)]
    finite = _require_finite(errors) & _require_finite(later)
    # Noise scatters the refits both ways. Only an unfinished descent takes them all one way.
    drifts = abs(errors.mean(axis=0)) > 2 * errors.std(axis=0)
    # Refits that ran out of steps go on outwards, and their spread is too small.
    outwards = (later - early) * xp.sign(early)
    gain = outwards.mean(axis=0) - 3 * outwards.std(axis=0) / len(later) ** 0.5
    return finite & require(
        ~(drifts | (gain > 0.02 * abs(early).mean(axis=0))).any(),
        "The fit had not converged: more steps kept moving the parameters. Raise num_steps or the "
        "learning rate, let the rate decay, or bring the data to a scale near 1.",
    )


@compiled("descent")
def _refit(
    key: jax.Array, starts: Tree, data: jax.Array, turn: Array, numbers: Array, descent: Descent
) -> Tree:
    draw_key, fit_key = jax.random.split(private_key(key, Purpose.REFITS))

    def one(params: Tree, number: jax.Array) -> Tree:
        own_key = jax.random.fold_in(fit_key, 2 * number + turn)
        return descend(own_key, params, _resample(draw_key, data, number), descent)[0].params

    own = jax.tree.map(lambda leaf: jnp.take(leaf, numbers, axis=0, mode="clip"), starts)
    return jax.vmap(one)(own, numbers)


def _resample(key: jax.Array, data: jax.Array, number: jax.Array) -> jax.Array:
    """Rows drawn with replacement, with extra copies of the extremes of one random column.

    The copies stand for unseen rows of a heavy tail. Invented rows might be ones that the loss
    cannot take. A tail that ends sharply gets none.
    """
    count, row = len(data), jnp.arange(len(data))
    column_key, tail_key = jax.random.split(jax.random.fold_in(jax.random.split(key)[0], number))
    column = jax.random.choice(column_key, data.T)
    deviations = jnp.stack([column - column.mean(), column.mean() - column])
    # Near a light tail this stays under one copy. The rule was chosen by simulation.
    mean_copies = jnp.minimum(stretch(deviations, count) ** 2 - 1, count**0.5)
    copies = (jax.random.exponential(tail_key, (2,)) * mean_copies).round()
    top, bottom = deviations.argmax(axis=1)
    drawn = random_below(key, number, row, jnp.int32(count))
    return data[jnp.select([row < copies[0], row < copies.sum()], [top, bottom], drawn)]


@compiled("descent", "count")
def _invert(key: jax.Array, estimate: Tree, numbers: Array, descent: Descent, count: int) -> Tree:
    """For each number, the parameters whose ``count`` rows, from its noise, fit to the estimate.

    Each step sees where a fit to those rows would go from the estimate, and moves the other way.
    """
    sampler = replace(descent.sampler, size=count)
    model_key = private_key(private_key(key, Purpose.REFITS), Purpose.SIMULATION)

    def one(number: jax.Array) -> Tree:
        noise_key, fit_key = jax.random.split(jax.random.fold_in(model_key, number))

        def mirrored(present: Tree, trial: Tree) -> tuple[Tree, jax.Array]:
            source = jax.tree.map(lambda at, old, new: at - (new - old), estimate, present, trial)
            return source, sampler(noise_key, present)

        return follow(fit_key, estimate, descent, mirrored)[0].params

    return jax.vmap(one)(numbers)
