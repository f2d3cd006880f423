"""Time functions against each other on a noisy machine."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def median_seconds(
    functions: dict[str, Callable[[], Any]], rounds: int, pause: float = 0, warm_up: bool = True
) -> dict[str, float]:
    """The median warm time of each. They take turns, so that a slow spell hits all alike.

    A pause before each turn lets BLAS threads, which spin after a call, give their core back.
    """

    def turn(function: Callable[[], Any]) -> float:
        time.sleep(pause)
        return seconds(function)

    for function in functions.values() if warm_up else ():
        seconds(function)
    times = [[turn(function) for function in functions.values()] for _ in range(rounds)]
    return dict(zip(functions, np.median(times, axis=0).tolist(), strict=True))
