"""The sample size at which a test reaches a target power."""

import math
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from scipy.special import ndtri

from swjax.core.devices import Devices, check_mesh
from swjax.core.edge import public, require_static, short_repr
from swjax.effects.interval import Z_95, wilson_interval
from swjax.inputs import check_count, check_fixed_probability, check_key
from swjax.permutation.plan import MOST_ROWS
from swjax.simulation.rates import check_trial
from swjax.simulation.trials import Sampler, Test, Trial, run_trials, run_trials_eagerly

# Trials run in rounds, and a size is dropped once its power is this many errors from the target.
_ROUND, _SETTLED_Z = 50, 4.0
# Bisection stops when the sizes either side of the target are within this ratio.
_RESOLUTION = 1.2


class SampleSizeResult(NamedTuple):
    """The size that reaches a target power.

    Attributes:
        n: The estimate, which is never below ``min_n``.
        low, high: A 95% interval for it. ``low`` is 1 if ``min_n`` may already be enough,
            and ``high`` is infinite if no size up to ``max_n`` was surely enough.
        sizes, rates: The sizes that were simulated, and the power found at each.
    """

    n: int
    low: int
    high: int | float
    sizes: np.ndarray
    rates: np.ndarray

    def __repr__(self) -> str:
        return short_repr(self)


class _Power(NamedTuple):
    rate: float
    low: float
    high: float


@public
def sample_size(
    key: jax.Array,
    sample: Sampler,
    test: Test,
    *,
    target: float = 0.8,
    num_trials: int = 500,
    min_n: int = 4,
    max_n: int = 2000,
    mesh: Mesh | None = None,
    alpha: float | None = None,
) -> SampleSizeResult:
    """Find by simulation the ``n`` at which ``test`` has the ``target`` power on ``sample``.

    The search assumes that power grows with n. It runs on the host, so it cannot go inside
    ``jit``. For each size it compiles only the sampler, and calls the test on each sample; with a
    mesh it compiles whole trials, as ``power`` does.

    Args:
        key, sample, test, mesh, alpha: As for ``power``.
        target: The power wanted.
        num_trials: Trials at each size near the answer. Four times as many halve the interval.
        min_n, max_n: The range to search.

    Raises:
        ValueError: If the power is still short of the target at ``max_n``.

    Example:
        >>> import jax, swjax
        >>> def shifted(key, n):
        ...     x, y = jax.random.normal(key, (2, n))
        ...     return x, y + 0.5
        >>> def z_test(key, x, y):
        ...     return jax.scipy.stats.norm.sf((y.mean() - x.mean()) * (len(x) / 2) ** 0.5)
        >>> found = swjax.sample_size(jax.random.key(0), shifted, z_test, alpha=0.05, min_n=32)
        >>> found.low <= 50 <= found.high
        True
    """
    key, devices = check_key(key), check_mesh(mesh)
    target, num_trials = (
        check_fixed_probability("target", target),
        check_count("num_trials", num_trials),
    )
    max_n = check_count("max_n", max_n, check_count("min_n", min_n), MOST_ROWS)
    trial = check_trial(sample, test, min_n, alpha)
    needed = math.ceil(Z_95**2 * target / (1 - target))
    if num_trials < needed:
        raise ValueError(f"To confirm a power of {target:g}, num_trials must be at least {needed}.")
    curve: dict[int, _Power] = {}

    def measure(n: int) -> _Power:
        curve[n] = _measure(key, trial._replace(n=n), target, num_trials, devices)
        return curve[n]

    n = trial.n
    while measure(n).low < target and n < max_n:
        n = min(max_n, n * (4 if curve[n].high < target / 3 else 2))
    if curve[n].rate < target:
        raise ValueError(
            f"No n up to max_n={max_n} reaches a power of {target:g}: it is {curve[n].rate:.2f} "
            "there. Raise max_n, or try a test that is better at this difference."
        )
    enough = min(size for size in curve if curve[size].rate >= target)
    short = max((size for size in curve if size < enough), default=enough)
    while enough > max(short + 1, short * _RESOLUTION):
        middle = round(math.sqrt(short * enough))
        short, enough = (short, middle) if measure(middle).rate >= target else (middle, enough)

    sizes = np.array(sorted(curve))
    rates, lows, highs = np.transpose([curve[size] for size in sorted(curve)])
    high = _crossing(sizes, lows, target) if lows.max() >= target else math.inf
    low = _crossing(sizes, highs, target) if highs[0] < target else 1
    return SampleSizeResult(_crossing(sizes, rates, target), low, high, sizes, rates)


def _measure(
    key: jax.Array, trial: Trial, target: float, num_trials: int, mesh: Devices | None
) -> _Power:
    size = -(-num_trials // -(-num_trials // _ROUND))  # equal rounds share one compilation
    rejected = 0
    for count in range(size, num_trials + size, size):
        numbers = range(count - size, count)
        if mesh is None:
            rejects = run_trials_eagerly(key, trial, numbers)[1]
        else:
            rejects = run_trials(key, trial, numbers, None, mesh)[1]
        require_static("sample_size runs on the host, outside jit and vmap, so its key", rejects)
        rejected += int(rejects.sum())
        low, high = wilson_interval(rejected / count, count, _SETTLED_Z)
        if not low <= target <= high:
            break
    return _Power(rejected / count, *map(float, wilson_interval(rejected / count, count)))


def _crossing(sizes: np.ndarray, powers: np.ndarray, target: float) -> int:
    """Where a curve first reaches the target. Power's probit is nearly linear in the root of n."""
    first = int(np.argmax(powers >= target))
    if first == 0:
        return int(sizes[0])
    pair = slice(first - 1, first + 1)
    probits = ndtri(np.clip(powers[pair], 1e-3 * target, 1 - 1e-2 * (1 - target)))
    root = np.interp(ndtri(target), probits, np.sqrt(sizes[pair]))
    return int(np.clip(math.ceil(root**2), sizes[first - 1] + 1, sizes[first]))
