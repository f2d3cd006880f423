"""Pool two samples, and centre and scale them before they are narrowed to float32."""

import math
from collections.abc import Hashable
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.inputs.containers import (
    Data,
    column_names,
    default_float,
    is_traced,
    read_array,
    read_columns,
    shared_columns,
)

_CENTRE_ROWS = 63  # enough to find the bulk, and far cheaper than a full median


class Pool(NamedTuple):
    """Two samples in normalised units: less a common centre, and divided by ``2**exponent``.

    Every entry is finite and lies in (-1, 1). Traced data with a NaN or an infinity give
    zeros, so that loops still end, and ``valid`` False.
    """

    x: jax.Array
    y: jax.Array
    exponent: jax.Array
    valid: jax.Array

    @property
    def n(self) -> int:
        return self.x.shape[0]

    @property
    def m(self) -> int:
        return self.y.shape[0]

    @property
    def dim(self) -> int:
        return self.x.shape[1]

    @property
    def points(self) -> jax.Array:
        """The rows of x, then the rows of y."""
        return jnp.concatenate([self.x, self.y])

    def restore(self, value: jax.Array, degree: float = 1) -> jax.Array:
        """A length to the power ``degree``, back in the user's units. NaN for invalid data."""
        value = value * jnp.where(self.valid, 1, jnp.nan).astype(value.dtype)
        return times_power_of_two(value, jnp.asarray(self.exponent, value.dtype) * degree)

    def normalise(self, length: Any) -> Any:
        """A length in the user's units, such as a bandwidth, in normalised units."""
        if is_traced(length, self.exponent):
            return times_power_of_two(jnp.asarray(length, default_float()), -self.exponent)
        with np.errstate(over="ignore"):
            return np.ldexp(float(length), -int(self.exponent)).astype(default_float())


class _Rows(NamedTuple):
    """One sample as ``high + low``, where ``low`` holds the bits of wide integers that a
    float would drop."""

    high: Any
    low: Any
    row_shape: tuple[int, ...]


def times_power_of_two(value: jax.Array, exponent: jax.Array) -> jax.Array:
    """``value * 2**exponent``, even where ``2**exponent`` alone would overflow."""
    limit = 2 * (jnp.finfo(value.dtype).maxexp - 2)
    exponent = jnp.clip(jnp.asarray(exponent, value.dtype), -limit, limit)
    half = jnp.floor(exponent / 2)
    return value * 2.0**half * 2.0 ** (exponent - half)


def read_sample(data: Data, name: str = "x") -> Any:
    """One sample as checked (n, d) rows in the user's units: float64 unless it is traced."""
    rows = _read_rows(name, data, None, on_device=is_traced(data))
    return rows.high + rows.low


def read_pooled_rows(x: Data, y: Data, order: Any) -> Any:
    """The aligned rows of two samples that have passed the gate, in the user's units."""
    traced, columns = is_traced(x, y, order), shared_columns(x, y)
    rows = [_read_rows(name, data, columns, traced) for name, data in (("x", x), ("y", y))]
    return (jnp if traced else np).concatenate([part.high + part.low for part in rows])[order]


def pool_samples(
    x: Data, y: Data, names: tuple[str, str] = ("x", "y"), centre_rows: Any = None
) -> Pool:
    """Check, align, centre and scale two samples.

    The centre is the median of ``centre_rows``, by default a few rows from all over the pool.
    """
    on_device = is_traced(x, y, centre_rows) or all(isinstance(s, jax.Array) for s in (x, y))
    order = shared_columns(x, y)
    first = _read_rows(names[0], x, order, on_device)
    second = _read_rows(names[1], y, order, on_device)
    _require_same_features(first, second, names)
    if centre_rows is None:
        size = len(first.high) + len(second.high)
        centre_rows = np.linspace(0, size - 1, min(size, _CENTRE_ROWS)).astype(np.int32)
    xp, centre_and_scale = (
        (jnp, _centre_and_scale_on_device) if on_device else (np, _centre_and_scale)
    )
    pool = centre_and_scale(xp, first[:2], second[:2], centre_rows)
    if is_traced(pool.valid) or pool.valid:
        return pool
    for name, data in zip(names, (x, y), strict=True):
        read_sample(data, name)  # names the row of a NaN that the device found
    raise ValueError(
        f"{names[0]} or {names[1]} has values so much larger than the rest that the rest would "
        f"vanish beside them in {default_float()}. Remove sentinel or fill values."
    )


def _read_rows(name: str, data: Data, order: list[Hashable] | None, on_device: bool) -> _Rows:
    order = order or column_names(data)
    if order is None:
        array = read_array(name, data)
        high, low = _split(array if on_device else np.asarray(array))
    else:
        parts = [np.broadcast_arrays(*_split(column)) for column in read_columns(name, data, order)]
        high, low = (np.column_stack(columns) for columns in zip(*parts, strict=True))
    if high.ndim == 0:
        raise ValueError(f"{name} must have a row for each observation, but it is one number.")
    if high.size == 0:
        raise ValueError(f"{name} is empty: its shape is {high.shape}.")
    row_shape = tuple(length for length in high.shape[1:] if length > 1)
    shape = (high.shape[0], math.prod(row_shape))
    high, low = high.reshape(shape), low.reshape(shape) if np.ndim(low) else low
    if isinstance(high, np.ndarray) and not np.isfinite(high).all():
        row, column = np.argwhere(~np.isfinite(high))[0]
        raise ValueError(
            f"{name} has a missing, NaN or infinite value in row {row}, column "
            f"{order[column] if order else int(column)!r}. Drop or impute such rows."
        )
    return _Rows(high, low, row_shape)


def _split(array: Any) -> tuple[Any, Any]:
    dtype = default_float() if isinstance(array, jax.Array) else np.dtype(np.float64)
    if jnp.issubdtype(array.dtype, jnp.integer) and array.dtype.itemsize >= dtype.itemsize:
        low = array & 0x7FF  # a float's exponent takes at most 11 of the bits
        return (array - low).astype(dtype), low.astype(dtype)
    return array.astype(dtype), 0.0


def _require_same_features(first: _Rows, second: _Rows, names: tuple[str, str]) -> None:
    dims = first.high.shape[1], second.high.shape[1]
    if dims[0] != dims[1]:
        raise ValueError(
            f"{names[0]} and {names[1]} must have the same number of features (dimension), "
            f"but they have {dims[0]} and {dims[1]}. Rows are observations."
        )
    # Channels first against channels last would flatten to one length and always reject.
    shapes = first.row_shape, second.row_shape
    if min(map(len, shapes)) > 1 and shapes[0] != shapes[1]:
        raise ValueError(
            f"The rows of {names[0]} have shape {shapes[0]}, but those of {names[1]} {shapes[1]}."
        )


def _centre_and_scale(
    xp: ModuleType, first: tuple[Any, Any], second: tuple[Any, Any], centre_rows: Any
) -> Pool:
    """The same steps in NumPy's float64 and on the device; ``xp`` is numpy or jax.numpy."""
    fixed: Any = jax.lax.stop_gradient if xp is jnp else np.asarray
    n = len(first[0])
    # Halves cannot overflow when they are subtracted.
    points = xp.concatenate([first[0], second[0]]) * 0.5
    valid = xp.isfinite(points).all()
    if xp is jnp:
        points = jnp.where(valid, points, 0)
    # A median lies in the bulk whatever the outliers, and as one of the values it cancels exactly.
    middle = centre_rows[xp.argsort(fixed(points[centre_rows]), axis=0)[len(centre_rows) // 2]]
    columns = xp.arange(points.shape[1])
    points = points - fixed(points[middle, columns])
    if np.ndim(first[1]) or np.ndim(second[1]):
        low = xp.concatenate([xp.broadcast_to(low, high.shape) for high, low in (first, second)])
        points = points + (low - low[middle, columns]) * 0.5
    sizes = fixed(xp.abs(points).max(axis=1))
    vanishing = (sizes > 0) & (sizes < sizes.max() * (1024 * np.finfo(default_float()).tiny))
    valid &= 2 * vanishing.sum() <= (sizes > 0).sum()
    exponent = xp.frexp(sizes.max())[1]
    scale: Any = times_power_of_two if xp is jnp else np.ldexp
    points = scale(points, -exponent).astype(default_float())
    return Pool(points[:n], points[n:], exponent + 1, valid)


_centre_and_scale_on_device: Any = jax.jit(_centre_and_scale, static_argnums=0)
