"""Minimum expected distance estimation of a generator's parameters, and its uncertainty."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from swjax.batching import for_each
from swjax.effects.interval import Interval, check_confidence, margin, require_variation
from swjax.effects.resampling import require_free, require_units
from swjax.inputs import (
    Data,
    as_result,
    check_count,
    check_key,
    check_size,
    is_plain,
    on_host,
    read_sample,
    require,
)
from swjax.numerics import default_float, is_traced, namespace, standard_promotion
from swjax.permutation.design import Design
from swjax.randomness import Purpose, private_key, random_below
from swjax.results import short_repr

Generator: TypeAlias = Callable[[jax.Array, Any, int], jax.Array]
Loss: TypeAlias = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]

_LARGEST_BATCH, _BATCH_VALUES = 25, 2**16


class FitResult(NamedTuple):
    """The parameters after the last step, and the loss before each step."""

    params: Any
    losses: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


@standard_promotion
def fit(
    key: jax.Array,
    generator: Generator,
    params: Any,
    data: Data,
    loss: Loss,
    *,
    optimizer: optax.GradientTransformation,
    num_steps: int,
    num_samples: int | None = None,
) -> FitResult:
    """Minimise the expected loss between a generator's samples and the data.

    Each step draws a fresh sample, so the parameters settle only if the learning rate decays.

    Args:
        generator: ``generator(key, params, n)`` gives n rows, differentiable in ``params``.
        params: The starting parameters, any pytree of numbers and arrays.
        loss: ``loss(key, sample, data)`` gives a scalar. Both arrive as rows, (n, d).
        optimizer: Any optax optimiser.
        num_samples: The rows to generate at each step, ``len(data)`` by default.

    Raises:
        ValueError: If the loss or the parameters turn NaN or infinite. A traced call gives
            NaN for every parameter.

    Example:
        >>> import jax, optax, swjax
        >>> def generator(key, mean, n):
        ...     return mean + jax.random.normal(key, (n,))
        >>> data = generator(jax.random.key(0), 3.0, 200)
        >>> mean, losses = swjax.fit(
        ...     jax.random.key(1), generator, 0.0, data, swjax.sliced_wasserstein_distance,
        ...     optimizer=optax.adam(optax.cosine_decay_schedule(0.1, 200)), num_steps=200,
        ... )
        >>> round(float(mean))
        3
    """
    key, rows = check_key(key), jnp.asarray(read_sample(data, "data"), default_float())
    num_steps = check_count("num_steps", num_steps)
    num_samples = len(rows) if num_samples is None else check_count("num_samples", num_samples)
    check_size("The generator's sample", num_samples, rows.shape[1])
    if not isinstance(optimizer, optax.GradientTransformation):
        raise ValueError(f"optimizer must be such as optax.adam(0.01), not {optimizer!r}.")
    params = jax.tree.map(_as_float, params)
    result, finite = _descend(key, params, rows, generator, loss, optimizer, num_steps, num_samples)
    if is_traced(finite) or finite.all():
        return result
    step = int(np.argmin(finite))
    if np.isfinite(result.losses[step]):
        raise ValueError(
            f"The parameters turned NaN or infinite at step {step}, from a finite loss. Check "
            "the generator's gradient, or lower the learning rate."
        )
    raise ValueError(
        f"The loss turned non-finite ({result.losses[step]}) at step {step}. The generator's "
        "sample is not finite, or the loss cannot handle it. Start nearer the data, lower the "
        "learning rate, or call the loss on a sample outside fit to see its own error."
    )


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
    rows = read_sample(data, "data")
    require_units("data", len(rows))
    valid = require_variation(rows, np.ones(len(rows), bool))
    options: dict[str, Any] = {"optimizer": optimizer, "num_steps": num_steps}
    estimate = fit(key, generator, params, rows, loss, num_samples=num_samples, **options).params

    rows, num_samples = jnp.asarray(rows, default_float()), num_samples or len(rows)
    refit = partial(
        _refit, check_key(key), estimate, rows, (generator, loss, optimizer, num_steps, num_samples)
    )
    batch = min(_LARGEST_BATCH, _BATCH_VALUES / (num_samples + len(rows)) / rows.shape[1])
    refits = for_each(refit, num, batch, is_plain(key, estimate, rows))
    estimate, xp = on_host(estimate), namespace(refits, confidence)
    errors = jax.tree.map(lambda again, first: again - first, refits, estimate)
    for error in jax.tree.leaves(errors):
        valid &= require(
            xp.isfinite(error).all(),
            "A fit to a resample turned NaN or infinite. Lower the learning rate.",
        )
        # Noise scatters the refits both ways. Only an unfinished descent takes them all one way.
        valid &= require(
            (abs(error.mean(axis=0)) <= 2 * error.std(axis=0)).all(),
            "The fit had not converged: further steps moved the parameters more than resampling "
            "did. Raise num_steps or the learning rate, and let the rate decay.",
        )

    def limit(side: int) -> Any:
        def of_leaf(value: Any, error: Any) -> Any:
            return xp.where(valid, value + side * margin(abs(error), confidence, tails=1), xp.nan)

        return jax.tree.map(of_leaf, estimate, errors)

    return as_result(Interval(limit(0), limit(-1), limit(1)))


@partial(jax.jit, static_argnums=3)
def _refit(key: jax.Array, params: Any, data: jax.Array, settings: tuple, numbers: Any) -> Any:
    draw_key, fit_key = jax.random.split(private_key(key, Purpose.REFITS))

    def one(number: jax.Array) -> Any:
        drawn = random_below(draw_key, number, jnp.arange(len(data)), jnp.int32(len(data)))
        return _descend(jax.random.fold_in(fit_key, number), params, data[drawn], *settings)[0][0]

    return jax.vmap(one)(numbers)


@partial(jax.jit, static_argnums=(3, 4, 5, 6, 7))
def _descend(
    key: jax.Array,
    params: Any,
    data: jax.Array,
    generator: Generator,
    loss: Loss,
    optimizer: optax.GradientTransformation,
    num_steps: int,
    num_samples: int,
) -> tuple[FitResult, jax.Array]:
    update = optax.with_extra_args_support(optimizer).update
    key = private_key(key, Purpose.SIMULATION)

    def step(state: tuple[Any, Any], index: jax.Array) -> tuple[tuple[Any, Any], Any]:
        params, memory = state
        sample_key, loss_key = jax.random.split(jax.random.fold_in(key, index))

        def objective(params: Any) -> jax.Array:
            sample = read_sample(
                generator(sample_key, params, num_samples), "The generator's sample"
            )
            if sample.shape[1] != data.shape[1]:
                raise ValueError(
                    f"The generator's rows have dimension {sample.shape[1]}, but the data's "
                    f"have {data.shape[1]}."
                )
            return loss(loss_key, sample, data)

        value, grad = jax.value_and_grad(objective)(params)
        # Line searches and plateau schedules need the extra arguments; the others ignore them.
        updates, memory = update(grad, memory, params, value=value, grad=grad, value_fn=objective)
        params = optax.apply_updates(params, updates)
        finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((value, params))]
        return (params, memory), (value, jnp.stack(finite).all())

    start = params, optimizer.init(params)
    (params, _), (losses, finite) = jax.lax.scan(step, start, jnp.arange(num_steps))
    params = jax.tree.map(lambda leaf: jnp.where(finite.all(), leaf, jnp.nan), params)
    return FitResult(params, losses), finite


def _as_float(leaf: Any) -> jax.Array:
    """A start such as ``0`` means ``0.0``. The explicit type keeps the loop's state fixed."""
    array = jnp.asarray(leaf)
    return array.astype(array.dtype if jnp.issubdtype(array.dtype, jnp.inexact) else float)
