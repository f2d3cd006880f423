"""How often a test rejects: its power, and its type I error."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from swjax.core.compilation import compiled
from swjax.core.devices import check_mesh
from swjax.core.edge import public, short_repr
from swjax.core.numerics import Array
from swjax.effects.interval import wilson_interval
from swjax.inputs import check_count, check_fixed_probability, check_function, check_key
from swjax.permutation.plan import MOST_ROWS
from swjax.simulation.trials import Sampler, Test, Trial, run_trials


class RateResult(NamedTuple):
    """A simulated rejection rate.

    Attributes:
        rate: The share of trials that rejected.
        low, high: Wilson's 95% interval for the true rate.
        pvalues: The p-value of each trial.
    """

    rate: jax.Array
    low: jax.Array
    high: jax.Array
    pvalues: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


@dataclass(frozen=True)
class _TwoDraws:
    """A sampler that draws x and y from one law. Equal for equal ``draw``, so it compiles once."""

    draw: Sampler

    def __call__(self, key: jax.Array, n: int) -> tuple[Array, Array]:
        first, second = jax.random.split(key)
        return self.draw(first, n), self.draw(second, n)


@public
def power(
    key: jax.Array,
    sample: Sampler,
    test: Test,
    n: int,
    *,
    num_trials: int = 1000,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    alpha: float | None = None,
) -> RateResult:
    """Estimate how often ``test`` rejects on data from ``sample``.

    Trial ``i`` depends only on the key and on ``i``, so the batch size and the devices change
    nothing, and more trials extend the same sequence.

    Args:
        key: A PRNG key.
        sample: A pure, traceable ``sample(key, n) -> (x, y)``. If it returns ``(x, y, design)``,
            the test gets that ``design``.
        test: A pure, traceable ``test(key, x, y)`` whose result has ``pvalue`` and ``reject``.
        n: The size handed to ``sample``.
        num_trials: How many data sets to draw and test.
        batch_size: Trials that one device runs at a time; by default as many as fit well.
        mesh: Devices to spread the trials over.
        alpha: If given, count ``pvalue <= alpha`` in place of the test's own decision. The
            test may then return a bare p-value.

    Raises:
        ValueError: If the test refuses a trial, or its p-value is NaN. Under ``jit`` the rate
            is NaN instead.

    Example:
        >>> import jax, swjax
        >>> def shifted(key, n):
        ...     x, y = jax.random.normal(key, (2, n))
        ...     return x, y + 3
        >>> swjax.power(jax.random.key(0), shifted, swjax.sw_test, 20, num_trials=50)
        RateResult(rate=1, low=0.9287, high=1, pvalues=<array (50,)>)
    """
    trial = check_trial(sample, test, n, alpha)
    numbers = range(check_count("num_trials", num_trials))
    batch_size = None if batch_size is None else check_count("batch_size", batch_size)
    return _summarise(*run_trials(check_key(key), trial, numbers, batch_size, check_mesh(mesh)))


def type_i_error(
    key: jax.Array,
    draw: Sampler,
    test: Test,
    n: int,
    *,
    num_trials: int = 1000,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    alpha: float | None = None,
) -> RateResult:
    """Estimate how often ``test`` rejects when x and y both come from ``draw(key, n)``.

    The other arguments are those of ``power``.

    Example:
        >>> import jax, swjax
        >>> def draw(key, n):
        ...     return jax.random.normal(key, (n,))
        >>> level = swjax.type_i_error(jax.random.key(0), draw, swjax.sw_test, 20, num_trials=50)
        >>> bool(level.low <= 0.05)
        True
    """
    sample = _TwoDraws(check_function("draw", draw))
    return power(
        key, sample, test, n, num_trials=num_trials, batch_size=batch_size, mesh=mesh, alpha=alpha
    )


def check_trial(sample: Sampler, test: Test, n: int, alpha: float | None) -> Trial:
    return Trial(
        check_function("sample", sample),
        check_function("test", test),
        check_count("n", n, maximum=MOST_ROWS),
        None if alpha is None else check_fixed_probability("alpha", alpha),
    )


@compiled()
def _summarise(pvalues: jax.Array, rejects: jax.Array) -> RateResult:
    count, total = rejects.sum(), len(rejects)
    # XLA divides by multiplying, and total * (1 / total) can miss 1.
    rate = jnp.where(count == total, 1, count.astype(pvalues.dtype) / total)
    rate = jnp.where(jnp.isnan(pvalues).any(), jnp.nan, rate)
    return RateResult(rate, *wilson_interval(rate, total), pvalues)
