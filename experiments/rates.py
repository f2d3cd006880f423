"""Power from plain calls, so that many sizes and scenarios share their compiled code."""

from collections.abc import Callable

import jax

from swjax.effects.interval import wilson_interval
from swjax.simulation.rates import check_trial
from swjax.simulation.trials import run_trials_eagerly


def plain_power(
    key: jax.Array, sample: Callable, test: Callable, n: int, trials: int
) -> dict[str, float]:
    """The rate and its interval, from the trials that ``swjax.power`` would run."""
    rate = run_trials_eagerly(key, check_trial(sample, test, n, None), range(trials))[1].mean()
    low, high = map(float, wilson_interval(rate, trials))
    return {"rate": rate, "low": low, "high": high}
