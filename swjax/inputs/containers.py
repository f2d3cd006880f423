"""Read the containers that users hold as numeric arrays, without rounding them."""

import decimal
import numbers
from collections import Counter
from collections.abc import Hashable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Data: TypeAlias = Any
"""An array, a nested list, a pandas or polars object, a torch tensor or a sparse matrix."""


def default_float() -> np.dtype:
    """The type that swjax computes in: float32, or float64 in JAX's x64 mode."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def is_traced(*values: Any) -> bool:
    """Whether any of the values is known only when a compiled function runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def column_names(data: Data) -> list[Hashable] | None:
    """The column names of a data frame, or None for any other container."""
    return list(data.columns) if hasattr(data, "columns") else None


def shared_columns(x: Data, y: Data) -> list[Hashable] | None:
    """The order in which to read two data frames, or None unless both are frames."""
    in_x, in_y = column_names(x), column_names(y)
    if in_x is None or in_y is None:
        return None
    if set(in_x) != set(in_y):
        only_x = [name for name in in_x if name not in in_y]
        only_y = [name for name in in_y if name not in in_x]
        raise ValueError(
            f"x and y have different columns: only x has {only_x}, and only y has {only_y}."
        )
    return in_x


def read_columns(name: str, frame: Data, order: list[Hashable]) -> list[np.ndarray]:
    """The columns of a data frame, each in its own type."""
    repeated = [column for column, count in Counter(frame.columns).items() if count > 1]
    if repeated:
        raise ValueError(f"{name} has repeated column names: {repeated}.")
    if not order:
        raise ValueError(f"{name} is empty: it has no columns.")
    columns, refused = [], []
    for column in order:
        try:
            columns.append(read_array(name, frame[column]))
        except ValueError:
            refused.append(column)
    if refused:
        raise ValueError(f"{name} has non-numeric columns: {refused}. Encode or drop them.")
    return columns


def read_array(name: str, data: Data) -> Any:
    """``data`` as a real NumPy or JAX array, with NaN for missing entries."""
    if isinstance(data, list | tuple) and is_traced(data):
        data = jnp.asarray(data)
    array = _unshard(data) if isinstance(data, jax.Array) else _read_host(name, data)
    if jnp.issubdtype(array.dtype, jnp.complexfloating):
        raise ValueError(f"{name} is complex; pass its real and imaginary parts as features.")
    numeric = any(jnp.issubdtype(array.dtype, t) for t in (jnp.floating, jnp.integer, jnp.bool_))
    # NumPy counts a time span as an integer, but its unit would be lost.
    if not numeric or jnp.issubdtype(array.dtype, np.timedelta64):
        raise ValueError(f"{name} must be numeric, but its type is {array.dtype}.")
    return array


def _unshard(array: jax.Array) -> jax.Array:
    """Sorting needs all rows together, which JAX will not arrange on explicit mesh axes."""
    sharding = jax.typeof(array).sharding
    if any(sharding.spec):
        return jax.sharding.reshard(array, sharding.update(spec=jax.sharding.PartitionSpec()))
    return array


def _read_host(name: str, data: Data) -> np.ndarray:
    if hasattr(type(data), "detach"):  # torch: NumPy reads neither gradients nor bfloat16
        data = data.detach().cpu()
        data = data.double() if data.is_floating_point() else data
    elif hasattr(type(data), "toarray"):
        data = data.toarray()
    try:
        masked = np.ma.asarray(data if isinstance(data, list | tuple) else np.asanyarray(data))
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows must all have one length.") from error
    array = np.asarray(masked)
    if array.dtype.kind == "O":
        array = np.array([_read_entry(name, entry) for entry in array.flat]).reshape(array.shape)
    if array.dtype.kind in "biuf" and np.ma.is_masked(masked):
        return np.where(masked.mask, np.nan, array)
    return array


def _read_entry(name: str, entry: Any) -> float:
    if isinstance(entry, numbers.Real | decimal.Decimal | np.bool_):
        return float(entry)
    if entry is None or type(entry).__name__ == "NAType":
        return np.nan
    raise ValueError(f"{name} must be numeric, but it holds a {type(entry).__name__}.")
