"""Long work in batches, which bound its memory and let a plain call hear Ctrl-C."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from swjax.devices import runs_on_cpu
from swjax.numerics import even_share, is_traced
from swjax.progress import progress_bar

# Python hears Ctrl-C between compiled calls, so none should take much longer than this.
_CALL_NANOSECONDS = 7e8
_ACCELERATOR_SPEED = 32


def call_budget() -> float:
    """The work for one compiled call, in the nanoseconds that a CPU would take."""
    return _CALL_NANOSECONDS * (1 if runs_on_cpu() else _ACCELERATOR_SPEED)


def for_each(compute: Callable[[Any], Any], num: int, most: float, plain: bool) -> Any:
    """The results for resamples 0 to ``num - 1``, at most ``most`` at a time.

    ``compute`` maps their numbers to a pytree of arrays with an entry for each.
    """
    size = even_share(num, int(most))
    batches = np.arange(num + -num % size, dtype=np.int32).reshape(-1, size)
    if not plain:
        stacked = jax.lax.map(compute, batches)
        return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:num], stacked)
    parts = []
    with progress_bar(batches.size, "resample") as bar:
        for numbers in batches:
            parts.append(compute(numbers))
            if is_traced(parts[-1]):  # a user's function closes over a tracer
                return for_each(compute, num, most, plain=False)
            parts[-1] = jax.device_get(parts[-1])
            bar.update(size)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:num], *parts)
