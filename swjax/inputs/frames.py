"""Read data frames and series of every library through narwhals."""

import math
from collections.abc import Collection, Hashable
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError
from narwhals.stable.v2.dependencies import get_pandas, get_pyarrow

from swjax.inputs.arrays import TAKE_TABLES, NotNumericError, may_have_rounded, read_stored

Frame: TypeAlias = nw.DataFrame[Any] | nw.LazyFrame[Any]
Series: TypeAlias = nw.Series[Any]


def wrap(name: str, data: Any) -> Any:
    """A frame or a series as narwhals', and anything else as it is."""
    pandas, pyarrow = get_pandas(), get_pyarrow()
    if pandas and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        data = pandas.Series(data.to_flat_index() if isinstance(data, pandas.Index) else data)
    elif pyarrow and isinstance(data, pyarrow.Array):
        data = pyarrow.chunked_array([data])
    elif pyarrow and isinstance(data, pyarrow.RecordBatch):
        data = pyarrow.Table.from_batches([data])
    try:
        return nw.from_native(data, pass_through=True, allow_series=True)
    except DuplicateError as error:
        raise ValueError(f"{name} has repeated column names. {error}") from None


def frame_shape(frame: Frame, drop: Collection[Hashable]) -> tuple[int, int]:
    """The rows and features of a frame, without collecting it. A list counts as one feature."""
    lazy = isinstance(frame, nw.LazyFrame)
    rows = frame.select(nw.len()).collect().item() if lazy else len(frame)  # type: ignore[union-attr, arg-type]
    schema = frame.collect_schema()
    return rows, sum(width(dtype) for column, dtype in schema.items() if column not in drop)


def width(dtype: Any) -> int:
    """The number of features in a column of this type, as far as the type tells."""
    if isinstance(dtype, nw.Struct):
        return sum(width(field.dtype) for field in dtype.fields)
    return math.prod(dtype.shape) if isinstance(dtype, nw.Array) else 1


def has_one_float_type(frame: nw.DataFrame[Any]) -> bool:
    """Whether a frame can be read in one piece, which is far quicker when it is wide."""
    return set(frame.schema.values()) in ({nw.Float32()}, {nw.Float64()})


def struct_fields(series: Series) -> list[tuple[Hashable, Series]] | None:
    """The names and values of a struct's fields, or None for any other series."""
    dtype = series.dtype
    if not isinstance(dtype, nw.Struct):
        return None
    return [(field.name, series.struct.field(field.name)) for field in dtype.fields]


def refuse_categories(name: str, dtype: Any) -> None:
    """Refuse a categorical type, which NumPy would read as numbers if its labels are."""
    if isinstance(dtype, nw.Categorical | nw.Enum):
        raise NotNumericError(
            f"{name} holds categories, whose codes are not magnitudes. {TAKE_TABLES} take them "
            "as a table's column; or one-hot encode them."
        )


def read_numbers(name: str, series: Series) -> np.ndarray:
    """A series of numbers, or of lists of numbers, as ``read_stored`` would give it."""
    dtype = innermost = series.dtype
    while isinstance(innermost, nw.List | nw.Array):
        innermost = innermost.inner  # type: ignore[assignment]
    refuse_categories(name, innermost)
    if isinstance(innermost, nw.Struct) or innermost.is_temporal():
        raise NotNumericError(f"{name} must be numeric, but its type is {dtype}.")
    if isinstance(innermost, nw.Int128 | nw.UInt128):  # NumPy has no such type
        return read_stored(name, series.to_list())
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        # Making room for NaN would round wide integers.
        filled = series.fill_null(0 if dtype.is_integer() else False)
        return np.ma.masked_array(filled.to_numpy(), series.is_null().to_numpy())
    values = read_stored(name, series.to_numpy())
    # A null inside a list of integers turns them all into floats.
    if innermost.is_integer() and may_have_rounded(values):
        return read_stored(name, series.to_list())
    return values


def read_labels(series: Series) -> np.ndarray:
    """A series of any type, masked where it is null."""
    if not series.null_count():
        return series.to_numpy()
    missing, known = series.is_null().to_numpy(), series.drop_nulls().to_numpy()
    labels = np.zeros((len(series), *known.shape[1:]), known.dtype)
    labels[~missing] = known
    masked = np.ma.masked_array(labels)
    masked[missing] = np.ma.masked
    return masked
