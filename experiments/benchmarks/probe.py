"""Print the seconds of a first and of a warm call, for whichever swjax is first on the path.

The argument is one of the ``CALLS``. It imports nothing from this checkout, so any commit can be
timed. The data are 200 rows a side in 20 columns.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import jax
import numpy as np

import swjax


def _sample(key: jax.Array, n: int) -> tuple:
    return tuple(jax.random.normal(key, (2, n, 20)))


def _powers(key: jax.Array, *_: np.ndarray) -> list:
    return [
        swjax.power(key, _sample, swjax.adaptive_test, n, num_trials=50) for n in (170, 200, 240)
    ]


CALLS: dict[str, Callable] = {
    **{
        name: getattr(swjax, name)
        for name in ("sw_test", "adaptive_test", "mmd_test", "projected_wasserstein_test")
    },
    "smooth_w1_test": partial(swjax.smooth_w1_test, sigma=1.0),
    "feature_tests": swjax.feature_tests,
    "jit(sw_test)": jax.jit(swjax.sw_test),
    "jit(adaptive_test)": jax.jit(swjax.adaptive_test),
    "jit of its p-value alone": jax.jit(lambda *arguments: swjax.adaptive_test(*arguments).pvalue),
    "power at three sizes": _powers,
}


def main(name: str) -> None:
    key, (x, y), times = jax.random.key(0), np.random.default_rng(0).normal(size=(2, 200, 20)), []
    for _ in range(1 if CALLS[name] is _powers else 12):
        start = time.perf_counter()
        jax.block_until_ready(CALLS[name](key, x, y))
        times.append(time.perf_counter() - start)
    print(json.dumps({"first": times[0], "warm": np.median(times[1:] or times)}))


if __name__ == "__main__":
    main(sys.argv[1])
