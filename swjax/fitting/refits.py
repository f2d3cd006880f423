"""Confidence limits for a fitted generator's parameters, from fits to resamples."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from swjax.batching import for_each
from swjax.effects.interval import Interval, check_confidence, margin, require_variation
from swjax.effects.resampling import require_free, require_units
from swjax.fitting.descent import Generator, Loss, descend, fit, in_default_float
from swjax.inputs import Data, as_result, check_key, is_plain, on_host, read_sample, require
from swjax.numerics import even_share, namespace, standard_promotion
from swjax.permutation.design import Design
from swjax.randomness import Purpose, private_key, random_below

_LARGEST_BATCH, _BATCH_VALUES, _CONTINUED = 25, 2**16, 19


@standard_promotion
def fit_interval(
    key: jax.Array,
    generator: Generator,
    params: Any,
    data: Data,
    loss: Loss,
    *,
    optimizer: optax.GradientTransformation,
    num_steps: int,
    confidence: ArrayLike = 0.95,
    num_samples: int | None = None,
    num_resamples: int = 99,
    design: Design | None = None,
) -> Interval:
    """``fit``'s parameters with confidence limits for each, as three pytrees.

    It fits again to bootstrap resamples of the rows, starting from the estimate. The guarantee is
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
    options: dict[str, Any] = {"optimizer": optimizer, "num_steps": num_steps}
    estimate = fit(key, generator, params, rows, loss, num_samples=num_samples, **options).params

    settings = generator, loss, optimizer, num_steps, num_samples or len(rows)
    most = min(_LARGEST_BATCH, _BATCH_VALUES // (settings[-1] + len(rows)) // rows.shape[1])
    batch, plain = even_share(num, most), is_plain(key, estimate, rows)

    def refit(turn: int, starts: Any, numbers: Any) -> Any:
        xp = namespace(starts, numbers)
        own = jax.tree.map(lambda leaf: xp.take(leaf, numbers, axis=0, mode="clip"), starts)
        return _refit(key, own, rows, numbers, turn, settings)

    estimate = on_host(estimate)
    refits = for_each(
        partial(refit, 0, jax.tree.map(lambda leaf: leaf[None], estimate)), num, batch, plain
    )
    further = for_each(
        partial(refit, 1, refits), min(num, _CONTINUED + -_CONTINUED % batch), batch, plain
    )
    errors, later = (
        jax.tree.map(lambda fits, first: fits - first, fits, estimate) for fits in (refits, further)
    )
    for converged in jax.tree.leaves(jax.tree.map(_require_convergence, errors, later)):
        valid &= converged

    def limit(side: int, value: Any, error: Any) -> Any:
        end = value + side * margin(abs(error), confidence, tails=1)
        return namespace(valid, end).where(valid, end, np.nan)

    return as_result(
        Interval(*(jax.tree.map(partial(limit, side), estimate, errors) for side in (0, -1, 1)))
    )


def _require_convergence(errors: Any, later: Any) -> Any:
    """From how far each refit moved, and how far the first few had after as many steps again."""
    xp, early = namespace(errors, later), errors[: len(later)]
    finite = require(
        xp.isfinite(errors).all() & xp.isfinite(later).all(),
        "A fit to a resample turned NaN or infinite. Lower the learning rate.",
    )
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


@partial(jax.jit, static_argnames="settings")
def _refit(
    key: jax.Array, starts: Any, data: jax.Array, numbers: Any, turn: Any, settings: tuple
) -> Any:
    draw_key, fit_key = jax.random.split(private_key(key, Purpose.REFITS))

    def one(params: Any, number: jax.Array) -> Any:
        drawn = random_below(draw_key, number, jnp.arange(len(data)), jnp.int32(len(data)))
        own_key = jax.random.fold_in(fit_key, 2 * number + turn)
        return descend(own_key, params, data[drawn], *settings)[0].params

    return jax.vmap(one)(starts, numbers)
