"""Decide, from the data alone, which float type can tell them apart, and compute in it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from swjax.numerics import default_float, float_bits, is_traced, matmul, namespace, numpy_or_jit
from swjax.sharding import no_mesh, to_host
from swjax.sorting import sort_with_order
from swjax.tracing import is_plain

# Rounding may reach this share of the detail that a statistic has to see.
_BLUR = 2.5e-4
_ENOUGH_VISIBLE = 12  # with this many rows in sight, splits seldom agree on all of them
# JAX 0.7 has this context under `experimental`, and later versions at the top.
_enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]


class Profile(NamedTuple):
    """The pooled rows along one direction, which shows far rows and far clusters as any would.

    Attributes:
        values: The projections in order, with the padding last.
        order: The row at each place.
        distinct: Whether a row is real, and differs from the one before.
        span: The size of the largest row.
    """

    values: Any
    order: Any
    distinct: Any
    span: Any


@numpy_or_jit()
def profile_of(rows: Any, real: Any) -> Profile:
    """The profile of (N, d) rows in normalised units."""
    xp, dim = namespace(rows, real), rows.shape[1]
    rows = jax.lax.stop_gradient(rows) if xp is jnp else rows
    bits = float_bits(rows)
    direction, odd = _generic_weights(dim, rows.dtype)
    # Rounding may join two rows' projections, or part equal rows', but not their digests.
    if xp is np:
        values, digests = np.einsum("ij,j", rows, direction), bits @ odd
    else:
        values, digests = matmul(rows, direction), jnp.sum(bits * odd, axis=1)
    values, order = sort_with_order(xp.where(real, values, xp.inf))
    digests, kept = digests[order], xp.isfinite(values)
    values = xp.where(kept, values, 0)
    rounding = 8 * np.finfo(rows.dtype).eps * dim**0.5 * abs(values)
    moved = (digests[1:] != digests[:-1]) | (values[1:] - values[:-1] > rounding[1:])
    distinct = kept & xp.concatenate([kept[:1], moved])
    return Profile(
        values, order, distinct, xp.maximum(abs(values).max(), xp.maximum(rows.max(), -rows.min()))
    )


@lru_cache(maxsize=8)
def _generic_weights(dim: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """A direction, and odd integers. Their steps are irrational, so no pattern cancels in them."""
    steps = np.arange(1, dim + 1) * 0.6180339887498949 % 1
    direction = ((0.5 + steps / 2) * np.where(steps * 2**16 % 1 < 0.5, 1, -1)).astype(dtype)
    return direction, (steps * 2.0 ** (8 * dtype.itemsize - 2)).astype(
        f"int{8 * dtype.itemsize}"
    ) | 1


@numpy_or_jit("dtype", "power")
def is_beyond(dtype: Any, profile: Profile, power: float) -> Any:
    """Whether rounding in ``dtype`` would hide the detail from a sum of lengths to this power.

    The detail is the width that the distinct rows would fill at their median spacing. It is lost
    if it is near the rounding of the largest values, or if a few far rows make up the whole sum.
    """
    values, _, distinct, span = profile
    xp, eps, count = namespace(values), float(np.finfo(dtype).eps), distinct.sum()
    gaps = xp.maximum(values[1:] - values[:-1], np.finfo(values.dtype).eps * abs(values[1:]))

    def detail_is_under(share: float) -> Any:
        return (count > 1) & (2 * (distinct[1:] & (gaps * count < share * span)).sum() >= count - 1)

    faintest = (eps / (2 * _BLUR)) ** (1 / power)
    if xp is np and not detail_is_under(max(faintest, eps / _BLUR)):
        return np.False_
    middle = values[xp.argmax(2 * xp.cumsum(distinct) >= count)]
    visible = (distinct & (abs(values - middle) > faintest * span)).sum()
    return detail_is_under(eps / _BLUR) | (detail_is_under(faintest) & (visible < _ENOUGH_VISIBLE))


def are_too_close(dtype: Any, profile: Profile, in_x: np.ndarray, in_y: np.ndarray) -> bool:
    """Whether rounding in ``dtype`` would show in the distance between two concrete samples."""
    real = int(in_x.sum() + in_y.sum())
    values, order = profile.values[:real], profile.order[:real]
    heights = np.cumsum((in_x / in_x.sum() - in_y / in_y.sum())[order])
    distance = np.sum(np.abs(heights[:-1]) * np.diff(values))
    return bool(0 < distance * _BLUR < 2 * np.finfo(dtype).eps * np.abs(values).mean())


@contextmanager
def working_in(dtype: Any) -> Iterator[None]:
    """Compute in ``dtype``. Float64 that the user did not ask for goes to the CPU, as a TPU has
    none. Hand in host arrays and keys from ``on_host``, which belong to no device."""
    if dtype == default_float():
        yield
    else:
        with _enable_x64(True), jax.default_device(_device_for_float64()), no_mesh():
            yield


def _device_for_float64() -> jax.Device:
    """The CPU, or a GPU where ``JAX_PLATFORMS`` leaves the CPU out."""
    for backend in "cpu", "gpu":
        with suppress(RuntimeError):
            return jax.local_devices(backend=backend)[0]
    raise ValueError(
        "These data need float64, which only a CPU or a GPU has, but JAX_PLATFORMS leaves both "
        f"out. Add the CPU, as in JAX_PLATFORMS={jax.default_backend()},cpu."
    )


def on_host(tree: Any) -> Any:
    """In a plain call, arrays as NumPy's, and keys as keys that follow the default device."""

    def fetch(leaf: Any) -> Any:
        return to_host(leaf) if isinstance(leaf, jax.Array) and not is_traced(leaf) else leaf

    return jax.tree.map(fetch, tree) if is_plain() else tree


def as_result(tree: Any) -> Any:
    """Arrays from any precision or device as JAX arrays of the default types. Compiles nothing."""

    def narrow(leaf: Any) -> Any:
        if is_traced(leaf):
            return leaf
        leaf = np.asarray(leaf)
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype), copy=False)

    with np.errstate(over="ignore"):
        return jax.device_put(jax.tree.map(narrow, tree))
