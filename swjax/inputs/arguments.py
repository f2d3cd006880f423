"""Checks of keys, counts and scalar settings.

A concrete bad value raises ``ValueError``. A traced one cannot, so it becomes NaN.
"""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.edge import nan_unless, require, require_static
from swjax.inputs.arrays import as_scalar

MOST_DRAWS = 10**7
"""The limit on permutations, resamples, trials and steps, each of which keeps a number."""
MOST_VALUES = 2**28
"""The limit on the entries of an array that swjax is asked to make."""

_RAW_KEYS = {(1,): "philox2x32", (2,): "threefry2x32", (4,): "rbg"}


def check_key(key: Any) -> jax.Array:
    """Return ``key`` if it is one key from ``jax.random.key`` or ``jax.random.PRNGKey``."""
    if isinstance(key, jax.Array | np.ndarray):
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        if typed or (key.dtype == np.uint32 and key.shape[-1:] in _RAW_KEYS):
            if key.ndim == (0 if typed else 1):
                return key if typed else _wrap_key(key)  # type: ignore[return-value]
            raise ValueError(f"key must be one key, not shape {key.shape}; use jax.vmap for many.")
    raise ValueError(f"key must be a PRNG key such as jax.random.key(0), not {type(key).__name__}.")


def _wrap_key(words: Any) -> jax.Array:
    """A raw key does not name its kind. It is of JAX's default one, or else its length tells."""
    try:
        return jax.random.wrap_key_data(words)
    except TypeError:
        return jax.random.wrap_key_data(words, impl=_RAW_KEYS[words.shape])


def check_count(name: str, value: Any, minimum: int = 1, maximum: int = MOST_DRAWS) -> int:
    """Return ``value`` as an int. Counts set shapes, so they cannot be traced."""
    require_static(name, value)
    whole = type(value) is int or (np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iu")
    if not whole or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    if value > maximum:
        raise ValueError(f"{name} is {int(value):,}, but the limit is {maximum:,}.")
    return int(value)


def check_size(what: str, *lengths: int) -> None:
    """Refuse an array of this shape, before it is made, if it would not fit in memory."""
    if math.prod(lengths) > MOST_VALUES:
        shape = " × ".join(f"{length:,}" for length in lengths)
        raise ValueError(f"{what} would hold {shape} values, but the limit is {MOST_VALUES:,}.")


def check_function(name: str, function: Any) -> Callable:
    """Return a function that can be static under ``jit``."""
    if not callable(function):
        raise ValueError(f"{name} must be a function, not {type(function).__name__}.")
    # jit's cache needs a hash, which a dataclass or a module with array fields lacks.
    try:
        hash(function)
    except TypeError:
        return partial(function)
    return function


def check_exponent(p: Any) -> float:
    """Return the order ``p`` of a Wasserstein cost. It selects code, so it cannot be traced."""
    require_static("p", p)
    if not _is_real_scalar(p) or not 1 <= p < math.inf:
        raise ValueError(f"p must be a finite number of at least 1, not {p!r}.")
    return float(p)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_probability(name: str, value: Any) -> Any:
    """Return a value strictly between 0 and 1, as a float or a tracer."""
    return _check_between(name, value, 1.0, "a number strictly between 0 and 1")


def check_fixed_probability(name: str, value: Any) -> float:
    """Return a value strictly between 0 and 1 that cannot be traced."""
    require_static(name, value)
    return check_probability(name, value)


def check_level(alpha: Any, num_permutations: int) -> Any:
    """Return a level at which a test with this many random permutations can reject."""
    alpha, smallest_pvalue = check_probability("alpha", alpha), 1 / (num_permutations + 1)
    # A level that was once a float32 may have been rounded down.
    reachable = require(
        xp.asarray(alpha, np.float32) >= np.float32(smallest_pvalue),
        lambda: (
            f"With num_permutations={num_permutations} the smallest p-value is "
            f"{smallest_pvalue:.3g}, so the test could never reject at alpha={alpha:g}. "
            f"Use num_permutations of at least {math.ceil(1 / alpha) - 1}."
        ),
    )
    return as_scalar(nan_unless(reachable, xp.maximum(alpha, smallest_pvalue)))


def check_positive(name: str, value: Any) -> Any:
    """Return a positive, finite value, as a float or a tracer."""
    return _check_between(name, value, math.inf, "a positive, finite number")


def _check_between(name: str, value: Any, upper: float, requirement: str) -> Any:
    def message() -> str:
        return f"{name} must be {requirement}, not {value!r}."

    require(_is_real_scalar(value), message)
    number = as_scalar(value)
    return nan_unless(require((number > 0) & (number < upper), message), number)


def _is_real_scalar(value: Any) -> bool:
    array = value if isinstance(value, jax.Array) else np.asarray(value)
    return array.ndim == 0 and any(
        jnp.issubdtype(array.dtype, kind) for kind in (jnp.integer, jnp.floating)
    )
