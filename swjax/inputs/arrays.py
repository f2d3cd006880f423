"""Read containers without named parts as arrays of real numbers, in the type they are stored in."""

import decimal
import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from narwhals.stable.v2.dependencies import get_pandas

from swjax.core.numerics import default_float
from swjax.core.tracing import is_traced

MAX_VALUES = 2**28
LARGEST_EXACT_INTEGER = 2**53  # in float64
TAKE_TABLES = "adaptive_test, compare, feature_tests and separability"

_REAL_TYPES = (numbers.Real, decimal.Decimal, np.bool_)
_ROW_TYPES = (list, tuple, np.ndarray, jax.Array)


class NotNumericError(ValueError):
    """Data hold something other than real numbers."""


def shape_of(data: Any) -> tuple[int, ...]:
    """The shape that ``data`` would have as an array, found without making one."""
    if hasattr(data, "shape"):
        return tuple(data.shape)
    if isinstance(data, range):  # len() overflows on the longest
        return (max(0, -((data.start - data.stop) // data.step)),)
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return (len(data), *shape_of(data[0])) if data else (0,)
    return ()


def require_size(name: str, shape: tuple[int, ...]) -> None:
    """Refuse data that would be too large as a dense array."""
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(
            f"{name} has {math.prod(shape):,} values (shape {shape}), over the limit of "
            f"{MAX_VALUES:,}. Use fewer rows or fewer features."
        )


def is_missing(entry: Any) -> bool:
    """Whether an object is a marker for a missing value, other than the float NaN."""
    if entry is None or entry is np.ma.masked:
        return True
    pandas = get_pandas()
    return pandas is not None and (entry is pandas.NA or entry is pandas.NaT)


def read_stored(name: str, data: Any) -> Any:
    """``data`` as a tracer or a NumPy array, with no number rounded.

    The array may be masked, and it holds objects where no one type would hold every number.
    """
    if isinstance(data, list | tuple) and is_traced(data):
        try:
            data = jnp.asarray(data)
        except TypeError as error:
            raise ValueError(f"{name} is ragged or not numeric: {error}") from None
    if isinstance(data, jax.Array):
        _require_real(name, data.dtype)
        return data if is_traced(data) else np.asarray(data)
    array = as_host_array(name, data)
    if array.dtype.kind == "O":
        return _read_objects(name, array)
    _require_real(name, array.dtype)
    return array


def as_scalar(value: Any) -> float | jax.Array:
    """A real number as Python's float, or a traced one in the default type."""
    return value.astype(default_float()) if is_traced(value) else float(value)


def as_array(name: str, data: Any) -> Any:
    """Data of any type as a tracer, or as ``as_host_array`` gives them."""
    return read_stored(name, data) if is_traced(data) else as_host_array(name, data)


def as_host_array(name: str, data: Any) -> np.ndarray:
    """Concrete data of any type as a NumPy array, which is masked only if an entry is."""
    if isinstance(data, np.ndarray):
        masked = isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data)
        return data if masked else np.asarray(data)
    if isinstance(data, list | tuple):
        return _read_list(name, data)
    if isinstance(data, range) and max(abs(data.start), abs(data.stop), abs(data.step)) < 2**62:
        return data.start + data.step * np.arange(len(data))
    if hasattr(type(data), "detach"):
        return _read_tensor(data)
    if hasattr(type(data), "toarray"):
        return data.toarray()
    return np.asarray(data)


def _read_tensor(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu().to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        # torch cannot hand bfloat16 to NumPy, but JAX has the same types by the same names.
        stored = getattr(jnp, str(tensor.dtype).removeprefix("torch."))
        return tensor.float().numpy().astype(stored)
    return tensor.numpy(force=True)


def _read_list(name: str, entries: Sequence[Any]) -> np.ndarray:
    kinds = set(map(type, entries))
    # NumPy would drop the masks of rows, and cannot read sparse rows or those with gradients.
    if any(hasattr(kind, part) for kind in kinds for part in ("filled", "detach", "toarray")):
        return _stack_rows(name, entries)
    try:
        array = np.asarray(entries)
    except ValueError:
        return _stack_rows(name, entries)
    # Beside text NumPy turns numbers into text, and beside floats it rounds wide integers.
    if array.dtype.kind in "US" or may_have_rounded(array):
        return np.array(entries, object)
    return array


def may_have_rounded(array: np.ndarray) -> bool:
    """Whether integers may have lost bits in becoming this array."""
    return array.dtype == np.float64 and bool((np.abs(array) >= LARGEST_EXACT_INTEGER).any())


def _stack_rows(name: str, entries: Sequence[Any]) -> np.ndarray:
    """Rows of one shape, with a row that is missing as a whole masked."""
    missing = [is_missing(row) or (isinstance(row, float) and row != row) for row in entries]
    present = [index for index, absent in enumerate(missing) if not absent]
    if not present:
        return np.full(len(entries), np.nan)
    require_size(name, (len(entries), *shape_of(entries[present[0]])))
    rows = [as_host_array(name, entries[index]) for index in present]
    for index, row in zip(present, rows, strict=True):
        if row.shape != rows[0].shape:
            raise ValueError(
                f"{name} is ragged: row {present[0]} has shape {rows[0].shape}, "
                f"but row {index} has shape {row.shape}."
            )
    if len(rows) == len(entries) and not any(map(np.ma.is_masked, rows)):
        return np.stack(rows)
    known = np.ma.stack(rows)
    stacked = np.ma.masked_array(np.zeros((len(entries), *known.shape[1:]), known.dtype), True)
    stacked[present] = known
    return stacked


def _read_objects(name: str, array: np.ndarray) -> np.ndarray:
    entries = array.ravel().tolist()  # with None for a masked entry
    kinds = set(map(type, entries)) - {type(np.ma.masked)}
    if any(issubclass(kind, _ROW_TYPES) or hasattr(kind, "detach") for kind in kinds):
        rows = _stack_rows(name, entries)
        return read_stored(name, rows.reshape(array.shape + rows.shape[1:]))
    for index, entry in enumerate(entries):
        if is_missing(entry):
            entries[index] = np.nan
        elif not isinstance(entry, _REAL_TYPES) or isinstance(entry, np.timedelta64):
            raise NotNumericError(f"{name} must be numeric, but it holds a {type(entry).__name__}.")
    return np.array(entries, object).reshape(array.shape)


def _require_real(name: str, dtype: np.dtype) -> None:
    if _is_real(dtype):
        return
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise NotNumericError(f"{name} is complex; pass its real and imaginary parts as features.")
    raise NotNumericError(f"{name} must be numeric, but its type is {dtype}.")


@functools.lru_cache(maxsize=64)
def _is_real(dtype: np.dtype) -> bool:
    # NumPy counts a time span as an integer, but its unit would be lost.
    return not jnp.issubdtype(dtype, np.timedelta64) and any(
        jnp.issubdtype(dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)
    )
