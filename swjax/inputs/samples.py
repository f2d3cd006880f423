"""Read samples as rows of floats whose features line up, and note how finely they were stored."""

import functools
import itertools
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array, default_float
from swjax.core.tracing import is_traced
from swjax.inputs.arrays import LARGEST_EXACT_INTEGER, TAKE_TABLES, require_size
from swjax.inputs.containers import Block, Data, list_names, measure, open_container, read_blocks
from swjax.inputs.tables import canonical, require_distinct, saved_index

MAX_ROWS = 2**25
_COUNT_ROWS = " The first axis must count the rows. For several chains, give Design(chains=...)."

_LOW_BITS = 0x7FF  # a float's exponent takes at most 11 of the bits
_FLOAT64_EPS = float(np.finfo(np.float64).eps)


class Sample(NamedTuple):
    """One sample, as ``high + low``.

    Attributes:
        high: The (n, d) rows, with NaN for missing entries. Concrete data are NumPy float32 if
            that type holds every stored type exactly, and else float64. They may be the user's
            own array, so never write to them. Traced data are of the default float type.
        low: 0.0, or the (n, d) bits of wide integers that ``high`` drops.
        eps: For each feature, the machine epsilon of the type it was stored in; 0 for integers.
        names: For each feature its name, or None if the container has no names.
    """

    high: Array
    low: Array
    eps: np.ndarray
    names: tuple[Hashable, ...] | None

    def gaps(self) -> np.ndarray:
        """(n, d) the missing entries. Traced data have none, since NaN there means a bug."""
        return np.zeros(self.high.shape, bool) if is_traced(self.high) else np.isnan(self.high)

    def take(self, rows: np.ndarray) -> "Sample":
        """The sample of these rows."""
        low = self.low[rows] if np.ndim(self.low) else self.low
        return self._replace(high=self.high[rows], low=low)

    def select(self, columns: np.ndarray) -> "Sample":
        """The sample of these columns."""
        low = self.low[:, columns] if np.ndim(self.low) else self.low
        names = self.names and tuple(self.names[column] for column in columns)
        return Sample(self.high[:, columns], low, self.eps[columns], names)


def read_samples(
    named: Mapping[str, Data],
    *,
    drop: Collection[Hashable] = (),
    max_rows: int = MAX_ROWS,
    advice: str = "",
) -> list[Sample]:
    """Read samples with the same features, in the order of the first sample that names them.

    Missing values are not refused here, since a mask may leave their rows out.

    Args:
        named: The samples, under the names that messages call them by.
        drop: Columns that are not features. A sample need not have them.
        max_rows: The most rows that the samples may have together.
        advice: What to tell a user who brings more.
    """
    opened = {name: open_container(name, data) for name, data in named.items()}
    drop = {*map(canonical, drop), *(c for data in opened.values() for c in saved_index(data))}
    shapes = {name: measure(name, data, drop) for name, data in opened.items()}
    require_within_limits(shapes, max_rows, advice)
    samples, row_shapes = {}, {}
    for name, data in opened.items():
        blocks = read_blocks(name, data, drop)
        shapes[name] = _shape_of_blocks(name, blocks)
        # Lists in a column, and containers without a shape, show their size only once read.
        require_within_limits(shapes, max_rows, advice)
        samples[name] = _join(name, blocks)
        row_shapes[name] = tuple(length for length in shapes[name][1:] if length > 1)
    samples = _align(samples)
    require_same_features(row_shapes)
    return list(samples.values())


def require_finite(name: str, sample: Sample, marked: Array | None = None) -> None:
    """Refuse a concrete sample with a missing or infinite value in a row that is marked."""
    if is_traced(sample.high, marked):
        return
    finite = np.isfinite(sample.high)
    if marked is not None:
        finite[~np.asarray(marked, bool)] = True
    if not finite.all():
        row, column = divmod(int(finite.argmin()), finite.shape[1])
        advice = f"If it is missing, {TAKE_TABLES} take data frames with gaps, and test those too."
        if np.isinf(sample.high[row, column]):
            advice = "Replace infinities with finite or missing values."
        raise ValueError(
            f"{name} has a missing, NaN or infinite value in row {row}, column "
            f"{sample.names[column] if sample.names else column!r}. {advice}"
        )


def read_sample(data: Data, name: str = "x") -> Any:
    """One sample as checked (n, d) rows in the user's units: float64 unless it is traced."""
    (sample,) = read_samples({name: data})
    if not isinstance(sample.high, np.ndarray):
        return sample.high + sample.low
    require_finite(name, sample)
    return np.add(sample.high, sample.low, dtype=np.float64)


def read_weights(name: str, weights: Data, count: int, mask: Array = None) -> Array:
    """A non-negative weight for each row, with a largest of 1. They are equal by default.

    Given weights may hold anything in the rows that ``mask`` leaves out, and are 0 there.
    """
    if weights is None:
        return np.ones(count)
    (sample,) = read_samples({name: weights})
    column = sample.high + sample.low
    if column.shape != (count, 1):
        raise ValueError(f"{name} must have shape ({count},), not {np.shape(weights)}.")
    weights = column[:, 0] if is_traced(column) else column[:, 0].astype(np.float64)
    if is_traced(mask) and not is_traced(weights):
        # The mask narrows them to JAX's float type, whose range may be too small.
        weights = weights / weights.max(where=np.isfinite(weights), initial=np.finfo(float).tiny)
    if mask is not None:
        weights = xp.where(mask, weights, 0)
    if is_traced(weights):
        weights = weights * jnp.where(weights.min() >= 0, 1, jnp.nan)
    elif not np.isfinite(weights).all():
        raise ValueError(
            f"{name} has a missing or infinite weight in row {np.isfinite(weights).argmin()}."
        )
    elif weights.min() < 0:
        raise ValueError(
            f"{name} has a negative weight in row {np.argmax(weights < 0)}. If these are "
            "logarithms, give their exponentials."
        )
    elif weights.max() == 0:
        raise ValueError(f"{name} sum to zero; at least one must be positive.")
    return weights / weights.max()


def require_within_limits(shapes: dict[str, tuple[int, ...]], max_rows: int, advice: str) -> None:
    """Refuse samples of these shapes if they have too many rows or values."""
    rows = sum(shape[0] for shape in shapes.values() if shape)
    if rows > max_rows:
        raise ValueError(
            f"There are {rows:,} rows in {' and '.join(shapes)}, over the limit of "
            f"{max_rows:,} rows. {advice}".rstrip()
        )
    for name, shape in shapes.items():
        require_size(name, shape)


def _shape_of_blocks(name: str, blocks: list[Block]) -> tuple[int, ...]:
    shape = blocks[0].values.shape
    if len(blocks) > 1:
        shape = shape[0], sum(block.values.shape[1] for block in blocks)
    if not shape:
        raise ValueError(f"{name} must have a row for each observation, but it is one number.")
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {shape}.")
    return shape


def _join(name: str, blocks: list[Block]) -> Sample:
    parts = [as_sample(name, block.values.reshape(len(block.values), -1)) for block in blocks]
    if blocks[0].names is None:
        return parts[0]
    named = (part._replace(names=block.names) for part, block in zip(parts, blocks, strict=True))
    joined = join_samples(list(named))
    require_distinct(name, joined.names or ())
    return joined


def join_samples(parts: Sequence[Sample]) -> Sample:
    """Named samples of the same rows, side by side."""
    names = tuple(feature for part in parts for feature in part.names or ())
    if len(parts) == 1:
        return parts[0]
    if is_traced([part.high for part in parts]):
        parts = [narrowed(part) if isinstance(part.high, np.ndarray) else part for part in parts]
    high = xp.concatenate([part.high for part in parts], axis=1)
    low = 0.0
    if any(np.ndim(part.low) for part in parts):
        lows = [xp.broadcast_to(xp.asarray(p.low, high.dtype), p.high.shape) for p in parts]
        low = xp.concatenate(lows, axis=1)
    return Sample(high, low, np.concatenate([part.eps for part in parts]), names)


def narrowed(part: Sample) -> Sample:
    """Concrete columns in the type of the traced ones beside them."""
    with np.errstate(over="ignore", invalid="ignore"):
        high = part.high.astype(default_float())
        low = np.nan_to_num(part.high - high + part.low, posinf=0, neginf=0)
    return part._replace(high=high, low=low if low.any() else 0.0)


def as_sample(name: str, values: Array) -> Sample:
    """An (n, k) array of one stored type as floats."""
    if isinstance(values, np.ma.MaskedArray):
        known = as_sample(name, values.filled(0))
        return known._replace(high=np.where(values.mask, np.nan, known.high))
    if values.dtype == object:
        return _split_objects(name, np.asarray(values))
    eps, host_float = _precision(values.dtype)
    on_host = isinstance(values, np.ndarray)
    dtype = host_float if on_host else default_float()
    low: Array = 0.0
    if not eps and values.dtype.itemsize >= dtype.itemsize:
        if not on_host:
            low = values & _LOW_BITS
        elif (wide := (values > LARGEST_EXACT_INTEGER) | (values < -LARGEST_EXACT_INTEGER)).any():
            low = np.where(wide, values & _LOW_BITS, 0)
    if not isinstance(low, float):
        values, low = values - low, low.astype(dtype)
    return Sample(values.astype(dtype, copy=False), low, np.full(values.shape[1], eps), None)


def _split_objects(name: str, values: np.ndarray) -> Sample:
    try:
        high = values.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds an integer too large for float64.") from None
    low = np.zeros_like(high)
    for index in zip(*np.nonzero(np.abs(high) >= LARGEST_EXACT_INTEGER), strict=True):
        if math.isfinite(high[index]):
            low[index] = int(values[index]) - int(high[index])
    # NaN marks a missing entry, and says nothing of how the others were stored.
    kinds = (
        set(map(type, column[~np.isnan(floats)]))
        for column, floats in zip(values.T, high.T, strict=True)
    )
    eps = [max(map(_eps_of_type, column), default=0.0) for column in kinds]
    return Sample(high, low if low.any() else 0.0, np.array(eps), None)


def _eps_of_type(kind: type) -> float:
    if issubclass(kind, np.generic):
        return _precision(np.dtype(kind))[0]
    return 0.0 if issubclass(kind, int) else _FLOAT64_EPS


@functools.lru_cache(maxsize=64)
def _precision(stored: np.dtype) -> tuple[float, np.dtype]:
    """A stored type's machine epsilon, and the narrowest float that holds its values."""
    if jnp.issubdtype(stored, jnp.floating):
        eps = max(float(jnp.finfo(stored.type).eps), _FLOAT64_EPS)
        return eps, np.dtype(np.float32 if stored.itemsize <= 4 else np.float64)
    return 0.0, np.dtype(np.float32 if stored.itemsize <= 2 else np.float64)


def _align(samples: dict[str, Sample]) -> dict[str, Sample]:
    named = {name: sample.names for name, sample in samples.items() if sample.names is not None}
    require_same_columns(named)
    aligned, order = dict(samples), next(iter(named.values()), ())
    for name, names in named.items():
        if names != order:
            position = {feature: index for index, feature in enumerate(names)}
            aligned[name] = samples[name].select(np.array([position[label] for label in order]))
    return aligned


def require_same_columns(named: Mapping[str, Sequence[Hashable]]) -> None:
    """Refuse samples whose columns differ by more than their order."""
    for (first, columns), (name, others) in itertools.pairwise(named.items()):
        if unshared := set(columns) ^ set(others):
            only = (list_names([c for c in own if c in unshared]) for own in (columns, others))
            raise ValueError(
                f"{first} and {name} have different columns: only {first} has {next(only)}, "
                f"and only {name} has {next(only)}."
                + _COUNT_ROWS
                * all(str(column).endswith("]") for column in unshared)
            )


def require_same_features(row_shapes: dict[str, tuple[int, ...]]) -> None:
    """Refuse samples whose rows have these shapes, unless they flatten to the same features."""
    if len(set(row_shapes.values())) < 2:
        return
    (first, first_shape), *others = row_shapes.items()
    for name, shape in others:
        if math.prod(shape) != math.prod(first_shape):
            raise ValueError(
                f"{first} and {name} must have the same number of features (dimension), but they "
                f"have {math.prod(first_shape)} and {math.prod(shape)}. Rows are observations."
            )
    # Channels first against channels last would flatten to one length and always reject.
    images = [(name, shape) for name, shape in row_shapes.items() if len(shape) > 1]
    for (first, first_shape), (name, shape) in itertools.pairwise(images):
        if shape != first_shape:
            raise ValueError(
                f"The rows of {first} have shape {first_shape}, but those of {name} {shape}."
            )
