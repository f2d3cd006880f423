"""On an accelerator each turn of a loop is a launch, so no function may run many in series."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import swjax
from tests.test_package import CALLS
from tests.turns import UNTIL_DONE, serial_turns

MILLION = 10**6


def shifted(key, n):
    return jax.random.normal(key, (n, 2)), jax.random.normal(key, (n, 2)) + 1


def first_column(name):
    return lambda key, x, y: CALLS[name](key, x[:, :1], y[:, :1])


def directions(y):
    return y[:256]


LARGE = CALLS | {
    "project": lambda key, x, y: swjax.project(x, directions(y)),
    "sliced_wasserstein_cost": lambda key, x, y: jax.grad(swjax.sliced_wasserstein_cost)(
        x, y, directions(y)
    ),
    "random_labels": lambda key, x, y: swjax.random_labels(key, 128, len(x), len(y)),
    "permutation_statistics": lambda key, x, y: swjax.permutation_statistics(
        x, y, directions(y), swjax.random_labels(key, 128, len(x), len(y))
    ),
    "compare": lambda key, x, y: swjax.compare(key, x, np.arange(len(x)) % 4),
    "power": lambda key, x, y: swjax.power(
        key, shifted, partial(swjax.sw_test, num_projections=16), len(x), num_trials=8
    ),
    "one column, adaptive_test": first_column("adaptive_test"),
    "one column, smooth_w1_test": first_column("smooth_w1_test"),
}
# The rows of each sample, where a function's own limit is under a million.
LIMITS = {
    "mmd_test": 5000,
    "log_ratio": 5000,
    "copying_test": 160_000,
    "projected_wasserstein_test": 2000,
    "compare": 200_000,
    **{name: MILLION // 2 for name in LARGE if name.endswith(("adaptive_test", "feature_tests"))},
    **dict.fromkeys(["separability", "serial design"], MILLION // 2),
}


def turns_at(name, size):
    rows = jax.ShapeDtypeStruct((size, 2), np.float32)
    return serial_turns(jax.make_jaxpr(LARGE[name])(jax.random.key(0), rows, rows))


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
def test_few_turns_run_in_series_and_they_grow_no_faster_than_the_rows(name):
    size = LIMITS.get(name, MILLION)
    large, smaller = turns_at(name, size), turns_at(name, size // 8)
    assert large <= 50_000
    assert large <= 8 * smaller + 2000  # Blocks and batches come in whole numbers.


def test_the_count_follows_counters_and_the_accelerators_branch():
    def step(_, x):
        return jax.lax.map(jnp.sin, x)

    def program(x):
        x = jax.lax.fori_loop(0, jnp.sum(jnp.arange(5)), step, x)  # 10 turns with 3 in each
        x = jax.lax.while_loop(lambda x: x[0] < 1, jnp.exp, x)
        x = jax.lax.cond(x[0] > 0, jnp.cos, partial(step, 0), x)
        x = jax.lax.fori_loop(0, 7, lambda _, x: x + 1, x, unroll=True)
        return jax.lax.platform_dependent(x, cpu=partial(step, 0), default=jnp.cos)

    assert serial_turns(jax.make_jaxpr(program)(np.ones(3))) == 10 * (1 + 3) + UNTIL_DONE + 3
