"""Scale two samples, choose their precision, and pad them to a size that is compiled already."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.edge import nan_unless
from swjax.core.numerics import Array, default_float, even_share
from swjax.core.powers import times_power_of_two
from swjax.core.tracing import is_eager, is_traced
from swjax.inputs.pair import Pair
from swjax.inputs.precision import are_too_close, is_beyond, profile_of

# Small sizes cost little to run and much to compile, so their classes are wide.
_SMALL_CLASSES = 64, 128, 256, 320, 512
_NARROW_CLASSES = 1, 2, 4, 8, 24, 32, 48, 64, 96, 128, 192
_MOST_SPARE_COLUMNS = 2048
_FEW_VALUES, _SMALL_CHUNK = 2**18, 32
_LARGEST_OFFSET = 16  # In ranges. Beyond it float32 has too few digits left for the differences.


class Pool(NamedTuple):
    """Two samples in normalised units: less an offset, and divided by ``2**exponent``.

    Attributes:
        rows: (capacity, d) values in (-1, 1): the rows of x, those of y, and then zeros. Their
            type is the one to compute in.
        in_x, in_y: Which rows belong to each sample.
        valid: False if traced data held a NaN or an infinity.
        imprecise: Whether the data have detail that even this type may round away.
    """

    rows: Array
    in_x: Array
    in_y: Array
    exponent: Array
    valid: Array
    imprecise: Array

    @property
    def mask(self) -> Array:
        return self.in_x | self.in_y

    @property
    def n(self) -> Array:
        return self.in_x.sum(dtype=np.int32)

    @property
    def m(self) -> Array:
        return self.in_y.sum(dtype=np.int32)

    @property
    def dim(self) -> int:
        return self.rows.shape[1]

    @property
    def is_binary(self) -> Array:
        """Whether each column holds two values that are 1 apart, as an indicator does, or one."""
        rows = xp.where(self.mask[:, None], self.rows, self.rows[self.mask.argmax()])
        steps = self.restore(rows - rows.min(axis=0))
        return ((steps == 0) | (steps == 1)).all()

    def restore(self, value: Any, degree: float = 1) -> Array:
        """A length to the power ``degree``, back in the user's units. NaN for invalid data."""
        value = xp.asarray(nan_unless(self.valid, value))
        return times_power_of_two(value, xp.asarray(self.exponent, value.dtype) * degree)

    def drowns(self, distance: Array) -> Array:
        """Whether a sliced distance is lost in the rounding of far rows.

        This is for intervals; a loss keeps its value, which is right to that rounding.
        """
        # On a line, values that arrived in this type are only subtracted, which loses nothing.
        if self.rows.dtype == np.float64 or (self.dim == 1 and is_traced(self.rows)):
            return np.False_
        typical = ((self.rows**2).sum() / (self.dim * self.mask.sum())) ** 0.5
        return self.imprecise & (distance < 100 * np.finfo(self.rows.dtype).eps * typical)

    def normalise(self, length: Array) -> Array:
        """A length in the user's units, such as a bandwidth, in normalised units."""
        if is_traced(length, self.exponent):
            return times_power_of_two(jnp.asarray(length, self.rows.dtype), -self.exponent)
        with np.errstate(over="ignore"):
            return np.ldexp(float(length), -int(self.exponent)).astype(self.rows.dtype)


def size_class(size: int) -> int:
    """The number of rows to which an eager call pads ``size``: three classes to a doubling."""
    octave = 2 ** max(0, (size - 1).bit_length() - 3)
    return next(c for c in (*_SMALL_CLASSES, 5 * octave, 6 * octave, 8 * octave) if c >= size)


def width_class(width: int) -> int:
    """The number of columns to which ``width`` is padded. Wide data have the classes of rows."""
    padded = next((own for own in _NARROW_CLASSES if own >= width), size_class(width))
    # Many thousands of spare columns would cost more time and memory than a new program does.
    return min(padded, width + -width % _MOST_SPARE_COLUMNS)


def pad_columns(array: Array, rows: int) -> Array:
    """Zeros after the columns, for a statistic of so many rows in which they change no distance.

    That pays only while compiling takes longer than running, and only eager calls share code.
    """
    width = array.shape[1]
    shares_code = is_eager() and rows * width <= _FEW_VALUES
    return pad_rows(array.T, width_class(width)).T if shares_code else array


def capacity_for(size: int | Array, most: int = 0) -> int:
    """The rows to pad ``size`` to, or ``most`` if the size itself is traced.

    A traced call is compiled for its own shapes anyway, so it only fills whole words.
    """
    if is_traced(size):
        return most
    return size_class(int(size)) if is_eager() else int(size + -size % 32)


def in_chunks_of_rows(array: Array, most: int) -> Array:
    """(chunks, rows, ...) with zeros at the end. Eager calls of any size share two shapes."""
    shared = _SMALL_CHUNK if len(array) <= 4 * _SMALL_CHUNK else most
    size = min(shared, most) if is_eager() else even_share(len(array), most)
    count = -(-len(array) // size)
    return pad_rows(array, count * size).reshape(count, size, *array.shape[1:])


def pad_rows(array: Any, capacity: int, dtype: DTypeLike | None = None) -> Array:
    """``array`` with zeros after it, up to ``capacity`` rows."""
    if is_traced(array):
        widths = [(0, capacity - len(array))] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array.astype(dtype or array.dtype), widths)
    padded = np.zeros((capacity, *array.shape[1:]), dtype or array.dtype)
    padded[: len(array)] = array
    return padded


def pool_pair(
    pair: Pair, *, power: float = 1, dtype: DTypeLike | None = None, for_distance: bool = False
) -> Pool:
    """Bring a pair into the form that compiled code takes. Only an eager call can use float64.

    Args:
        power: The power of lengths that will be summed.
        dtype: The type for an eager call, if it is settled already.
        for_distance: Whether the distance itself needs its digits, however small it is. This
            reads the labels, so no test may ask for it.
    """
    rows, exponent, vanished = _scale(pair.rows)
    imprecise: Array = np.False_
    eager = is_eager()
    if not eager or dtype is None:
        dtype, profile = default_float(), profile_of(rows, pair.mask)
        imprecise = is_beyond(dtype, profile, power)
        if eager and (
            imprecise or (for_distance and are_too_close(dtype, profile, pair.in_x, pair.in_y))
        ):
            dtype = np.dtype(np.float64)
            imprecise = is_beyond(dtype, profile, power)

    capacity = capacity_for(len(rows))
    in_x, in_y = (pad_rows(mask, capacity) for mask in (pair.in_x, pair.in_y))
    rows = pad_rows(rows, capacity, dtype)
    return Pool(rows, in_x, in_y, exponent, pair.valid, imprecise | vanished)


@staged()
def _scale(rows: Array) -> tuple[Array, Array, Array]:
    """The rows under 1 in size, the exponent of the unit, and whether a row vanished in it."""
    fixed = xp.stop_gradient(rows)
    exponent = xp.frexp(xp.maximum(fixed.max(), -fixed.min()))[1]
    scaled = times_power_of_two(rows, -exponent)
    return scaled, exponent, ((rows != 0).any(axis=1) & (scaled == 0).all(axis=1)).any()


def in_own_units(pair: Pair, pool: Pool) -> tuple[Array, Array, Array]:
    """The padded rows for a statistic that takes the user's units, whose offset and scale the
    precision must then hold too; their rounding in machine epsilons; and whether that is too much.
    """
    ranges = abs(pair.rows).max(axis=0)
    offset = xp.where(ranges > 0, abs(pair.offset) / xp.where(ranges > 0, ranges, 1), 0).max()
    awkward = is_eager() and (offset > _LARGEST_OFFSET or abs(pool.exponent) > 30)
    rows = pad_rows(pair.given, len(pool.rows), np.float64 if awkward else pool.rows.dtype)
    # Rounding is a share of the values, and a statistic's size is about their range over √N.
    rounding = 32 + 8 * offset * len(pair.rows) ** 0.5
    return rows, rounding, pool.imprecise | (rounding * np.finfo(rows.dtype).eps > 1e-2)
