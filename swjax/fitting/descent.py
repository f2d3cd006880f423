"""Minimum expected distance estimation of a generator's parameters."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import nan_unless, public, require, short_repr
from swjax.core.numerics import Array, Tree, default_float
from swjax.core.programs import fingerprint
from swjax.core.randomness import Purpose, private_key
from swjax.fitting.gradients import require_gradients
from swjax.inputs import Data, check_count, check_function, check_key, check_size, read_sample

Generator: TypeAlias = Callable[[jax.Array, Any, int], jax.Array]
Loss: TypeAlias = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
Optimizer: TypeAlias = optax.GradientTransformation | optax.MultiSteps


class FitResult(NamedTuple):
    """The parameters after the last step, and the loss before each step."""

    params: Tree
    losses: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


@dataclass(frozen=True)
class Sampler:
    """A generator with the shape of the rows that it must give.

    Attributes:
        fingerprint: Of the generator and the loss, as they are when the fit starts.
    """

    generator: Generator
    size: int
    dim: int
    fingerprint: Hashable = None

    def __call__(self, key: jax.Array, params: Tree) -> jax.Array:
        sample = read_sample(self.generator(key, params, self.size), "The generator's sample")
        if sample.shape[1] != self.dim:
            raise ValueError(
                f"The generator's rows have dimension {sample.shape[1]}, but the data's "
                f"have {self.dim}."
            )
        return sample


class Descent(NamedTuple):
    """A fit's checked settings, which are static under ``jit``."""

    sampler: Sampler
    loss: Loss
    optimizer: optax.GradientTransformation
    num_steps: int


@public
def fit(
    key: jax.Array,
    generator: Generator,
    params: Tree,
    data: Data,
    loss: Loss,
    *,
    optimizer: Optimizer,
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
        ValueError: If the loss or the parameters turn NaN or infinite, or if a parameter changes
            the sample but has no gradient. A traced call gives NaN for every parameter.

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
    key, rows = check_key(key), in_default_float(read_sample(data, "data"), detail=0.1)
    descent = check_descent(key, params, rows, generator, loss, optimizer, num_steps, num_samples)
    return fit_rows(key, params, rows, descent, by_entry=False)


def check_descent(
    key: jax.Array,
    params: Tree,
    rows: jax.Array,
    generator: Generator,
    loss: Loss,
    optimizer: Optimizer,
    num_steps: int,
    num_samples: int | None,
) -> Descent:
    num_steps = check_count("num_steps", num_steps)
    count = len(rows) if num_samples is None else check_count("num_samples", num_samples)
    check_size("The generator's sample", count, rows.shape[1])
    if isinstance(optimizer, optax.MultiSteps):
        optimizer = optax.GradientTransformationExtraArgs(optimizer.init, optimizer.update)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise ValueError(f"optimizer must be such as optax.adam(0.01), not {optimizer!r}.")
    sampler = Sampler(check_function("generator", generator), count, rows.shape[1])
    loss = check_function("loss", loss)
    record = jax.make_jaxpr(lambda key, params, rows: loss(key, sampler(key, params), rows))
    program = record(key, jax.tree.map(_as_float, params), rows)
    return Descent(replace(sampler, fingerprint=fingerprint(program)), loss, optimizer, num_steps)


def fit_rows(
    key: jax.Array, params: Tree, rows: jax.Array, descent: Descent, by_entry: bool
) -> FitResult:
    """``fit`` on checked arguments. ``by_entry`` is as for ``require_gradients``."""
    start = jax.tree.map(_as_float, params)
    result, finite = descend(key, start, rows, descent)
    require(xp.all(finite), lambda: _why_not_finite(result.losses, finite))
    valid = require_gradients(key, descent.sampler, start, result.params, by_entry)
    return result._replace(params=nan_unless(valid, result.params))


def _why_not_finite(losses: jax.Array, finite: jax.Array) -> str:
    step = int(np.argmin(finite))
    if np.isfinite(losses[step]):
        return (
            f"The parameters turned NaN or infinite at step {step}, from a finite loss. Check "
            "the generator's gradient, or lower the learning rate."
        )
    return (
        f"The loss turned non-finite ({losses[step]}) at step {step}. The generator's "
        "sample is not finite, or the loss cannot handle it. Start nearer the data, lower the "
        "learning rate, or call the loss on a sample outside fit to see its own error."
    )


def in_default_float(rows: Array, detail: float) -> jax.Array:
    """Refuse rows whose offset would round away this share of a column's spread."""
    lost = np.finfo(default_float()).eps * abs(rows.mean(axis=0)) > detail * rows.std(axis=0)
    require(
        ~(lost & (xp.ptp(rows, axis=0) > 0)).any(),
        f"data lie so far from zero, beside their spread, that {default_float()} would round "
        "their differences away. Subtract the offset first.",
    )
    return jnp.asarray(rows, default_float())


@compiled("descent")
def descend(
    key: jax.Array, params: Tree, data: jax.Array, descent: Descent
) -> tuple[FitResult, jax.Array]:
    """The fit to fixed data, and whether each step was finite."""
    return follow(key, params, descent, lambda _, trial: (trial, data))


def follow(
    key: jax.Array,
    params: Tree,
    descent: Descent,
    problem: Callable[[Array, Array], tuple[Array, jax.Array]],
) -> tuple[FitResult, jax.Array]:
    """Run the optimiser, and say whether each step was finite.

    Args:
        problem: From the present parameters and those that a step tries, to the parameters to
            generate from and the data to compare with.
    """
    sampler, loss, optimizer, num_steps = descent
    update = optax.with_extra_args_support(optimizer).update
    key = private_key(key, Purpose.SIMULATION)

    def step(state: tuple[Tree, Tree], index: jax.Array) -> tuple[tuple[Tree, Tree], Tree]:
        params, memory = state
        sample_key, loss_key = jax.random.split(jax.random.fold_in(key, index))

        def objective(trial: Tree) -> jax.Array:
            source, data = problem(state[0], trial)
            return loss(loss_key, sampler(sample_key, source), data)

        value, grad = jax.value_and_grad(objective)(params)
        # Line searches and plateau schedules need the extra arguments; the others ignore them.
        updates, memory = update(grad, memory, params, value=value, grad=grad, value_fn=objective)
        params = optax.apply_updates(params, updates)
        finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((value, params))]
        return (params, memory), (value, jnp.stack(finite).all())

    start = params, optimizer.init(params)
    (params, _), (losses, finite) = jax.lax.scan(step, start, jnp.arange(num_steps))
    return FitResult(nan_unless(finite.all(), params), losses), finite


def _as_float(leaf: Any) -> jax.Array:
    """A start such as ``0`` means ``0.0``. The explicit type keeps the loop's state fixed."""
    array = jnp.asarray(leaf)
    return array.astype(array.dtype if jnp.issubdtype(array.dtype, jnp.inexact) else float)
