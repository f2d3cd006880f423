"""Print the seconds of a first and of a warm call, for whichever swjax is first on the path.

Arguments: the test, n and m. It imports nothing from this checkout, so any commit can be timed.
"""

import json
import sys
import time

import jax
import numpy as np

import swjax


def main(test: str, n: int, m: int) -> None:
    key, rows, times = jax.random.key(0), np.random.default_rng(0).normal(size=(n + m, 20)), []
    for _ in range(8):
        start = time.perf_counter()
        jax.block_until_ready(getattr(swjax, test)(key, rows[:n], rows[n:]))
        times.append(time.perf_counter() - start)
    print(json.dumps({"first": times[0], "warm": np.median(times[1:])}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
