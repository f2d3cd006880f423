"""Scale two samples, choose their precision, and pad them to a size that is compiled already."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.inputs.containers import Data
from swjax.inputs.pair import Pair, pair_samples
from swjax.inputs.precision import are_too_close, is_beyond, is_plain, profile_of
from swjax.inputs.samples import read_samples
from swjax.numerics import default_float, is_traced, namespace, numpy_or_jit, times_power_of_two

# Small sizes cost little to run and much to compile, so their classes are wide.
_SMALL_CLASSES = 64, 128, 256, 320, 512


class Pool(NamedTuple):
    """Two samples in normalised units: less an offset, and divided by ``2**exponent``.

    Attributes:
        rows: (capacity, d) values in (-1, 1): the rows of x, those of y, and then zeros. Their
            type is the one to compute in.
        in_x, in_y: Which rows belong to each sample.
        valid: False if traced data held a NaN or an infinity.
        strained: Whether the data have detail that even this type may round away.
    """

    rows: Any
    in_x: Any
    in_y: Any
    exponent: Any
    valid: Any
    strained: Any

    @property
    def real(self) -> Any:
        return self.in_x | self.in_y

    @property
    def n(self) -> Any:
        return self.in_x.sum(dtype=np.int32)

    @property
    def m(self) -> Any:
        return self.in_y.sum(dtype=np.int32)

    @property
    def dim(self) -> int:
        return self.rows.shape[1]

    def restore(self, value: Any, degree: float = 1) -> Any:
        """A length to the power ``degree``, back in the user's units. NaN for invalid data."""
        xp = namespace(value, self)
        # A product, so that the gradient is NaN too.
        value = xp.asarray(value * xp.where(self.valid, 1, xp.nan).astype(value.dtype))
        return times_power_of_two(value, xp.asarray(self.exponent, value.dtype) * degree)

    def normalise(self, length: Any) -> Any:
        """A length in the user's units, such as a bandwidth, in normalised units."""
        if is_traced(length, self.exponent):
            return times_power_of_two(jnp.asarray(length, self.rows.dtype), -self.exponent)
        with np.errstate(over="ignore"):
            return np.ldexp(float(length), -int(self.exponent)).astype(self.rows.dtype)


def size_class(size: int) -> int:
    """The number of rows to which a plain call pads ``size``: three classes to a doubling."""
    octave = 2 ** max(0, (size - 1).bit_length() - 3)
    return next(c for c in (*_SMALL_CLASSES, 5 * octave, 6 * octave, 8 * octave) if c >= size)


def width_class(width: int) -> int:
    """The number of columns to which ``width`` is padded: 1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128,
    192, and then as for rows."""
    if width > 192:
        return size_class(width)
    power = 2 ** (width - 1).bit_length()
    return power * 3 // 4 if 16 < width <= power * 3 // 4 else power


def capacity_for(size: int, plain: bool) -> int:
    """A traced call is compiled for its own shapes anyway, so it only fills whole words."""
    return size_class(size) if plain else size + -size % 32


def pad_rows(array: Any, capacity: int, dtype: Any = None) -> Any:
    """``array`` with zeros after it, up to ``capacity`` rows."""
    if is_traced(array):
        widths = [(0, capacity - len(array))] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array.astype(dtype or array.dtype), widths)
    padded = np.zeros((capacity, *array.shape[1:]), dtype or array.dtype)
    padded[: len(array)] = array
    return padded


def pool_pair(
    pair: Pair, *, plain: bool, power: float = 1, dtype: Any = None, for_distance: bool = False
) -> Pool:
    """Bring a pair into the form that compiled code takes.

    Args:
        plain: Whether the call runs now, and so can change to float64.
        power: The power of lengths that will be summed.
        dtype: The type for a plain call, if it is settled already.
        for_distance: Whether the distance itself needs its digits, however small it is. This
            reads the labels, so no test may ask for it.
    """
    rows, exponent, vanished = _scale(pair.rows)
    strained = np.False_
    if not plain or dtype is None:
        dtype, profile = default_float(), profile_of(rows, pair.real)
        strained = is_beyond(dtype, profile, power)
        if plain and (
            strained or (for_distance and are_too_close(dtype, profile, pair.in_x, pair.in_y))
        ):
            dtype = np.dtype(np.float64)
            strained = is_beyond(dtype, profile, power)

    capacity = capacity_for(len(rows), plain)
    in_x, in_y = (pad_rows(mask, capacity) for mask in (pair.in_x, pair.in_y))
    rows = pad_rows(rows, capacity, dtype)
    return Pool(rows, in_x, in_y, exponent, pair.valid, strained | vanished)


@numpy_or_jit()
def _scale(rows: Any) -> tuple[Any, Any, Any]:
    """The rows under 1 in size, the exponent of the unit, and whether a row vanished in it."""
    xp = namespace(rows)
    fixed: Any = jax.lax.stop_gradient if xp is jnp else np.asarray
    exponent = xp.frexp(xp.maximum(fixed(rows).max(), -fixed(rows).min()))[1]
    scaled = times_power_of_two(rows, -exponent)
    return scaled, exponent, ((rows != 0).any(axis=1) & (scaled == 0).all(axis=1)).any()


def pool_samples(x: Data, y: Data, *others: Any, power: float) -> tuple[Pool, tuple | None]:
    """The whole gate for distances between splits: the pool, and the features' names.

    Args:
        others: The call's other arguments that may be traced.
        power: As for ``pool_pair``.
    """
    pair = pair_samples(read_samples({"x": x, "y": y}))
    plain = is_plain(pair.rows, others)
    return pool_pair(pair, plain=plain, power=power, for_distance=True), pair.names
