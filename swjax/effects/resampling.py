"""The bootstrap under a design: units are drawn with replacement, each from its own cell.

Free rows and clusters are units, and each sample is a cell, or both are one cell if they share
clusters. Pairs, and strata when they are
many, are units that span both samples. A few strata are fixed, and each side of one is a cell.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.edge import require
from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.randomness import random_below
from swjax.core.xp import gather, total_by
from swjax.effects.strata import Strata
from swjax.inputs import pad_rows
from swjax.permutation.design import check_design
from swjax.permutation.layout import Layout, first_appearance, lay_out

FEWEST_UNITS = 20


class Units(NamedTuple):
    """What a resample draws. All arrays have one length, N.

    Attributes:
        unit: Each row's unit. The units of a cell have consecutive numbers.
        first, size: For each unit, the first unit of its cell, and how many that has. Both are 0
            for numbers that no unit has.
        mass: Each row's share of its sample, and 0 if it takes no part.
        group: For each row, a number that it shares with the rows whose total mass is fixed.
    """

    unit: Array
    first: Array
    size: Array
    mass: Array
    group: Array

    def padded(self, capacity: int, dtype: DTypeLike) -> "Units":
        units = Units(*(pad_rows(array, capacity) for array in self))
        return units._replace(mass=units.mass.astype(dtype))


def units_of(layout: Layout, in_x: Array, weights: Array = 1.0) -> tuple[Units, Strata, Array]:
    """A design's units and strata, and whether traced ones are enough.

    Too few concrete ones are an error. A row of weight 0 counts as absent.
    """
    units, strata, effective, alone = _find_units(layout, in_x, weights * layout.mask)
    valid = require(
        ~alone,
        f"There are too few pairs or strata: resampling them whole needs {FEWEST_UNITS} of about "
        "equal size, and resampling within them needs two rows or clusters on each side. Collect "
        "more, or merge small strata. The tests are exact at any size.",
    )
    for name, count in zip("xy", effective, strict=True):
        valid &= require_units(name, count)
    return units, strata, valid


def require_units(name: str, count: Array) -> Array:
    """Refuse a sample that is worth too few independent rows."""
    return require(
        count > FEWEST_UNITS - 0.01,
        lambda: (
            f"{name} has too few rows: it is worth {count:.3g} independent ones, and an "
            f"interval needs {FEWEST_UNITS} to come near its confidence. The tests are exact at "
            "any size."
        ),
    )


def require_free(function: str, design: Any) -> None:
    """Refuse a design, for a function whose resampling takes the rows one by one."""
    design = check_design(design)
    fields = design.strata, design.clusters, design.where, design.weights, design.log_ratio
    if design.paired or design.serial or any(field is not None for field in fields):
        raise ValueError(
            f"{function} needs independent rows, so it takes no design. Keep one row of each pair "
            "or cluster, or thin a series. sliced_wasserstein_interval takes every design."
        )


class Bootstrap(NamedTuple):
    """The resampler of a design's units, from a private key."""

    key: jax.Array
    units: Units

    def counts(self, numbers: jax.Array) -> jax.Array:
        """(N, resamples) how often each row's unit is drawn. Mask it by ``units.mass > 0``."""
        (key, units), size = self, len(self.units.unit)
        drawn = units.first + random_below(key, numbers[:, None], jnp.arange(size), units.size)
        # In one flat table, a resample's counts lie together and need one index.
        places = drawn + size * jnp.arange(len(numbers), dtype=np.int32)[:, None]
        used = jnp.broadcast_to((units.size > 0).astype(np.int32), places.shape)
        places, used = map(jnp.ravel, jax.lax.optimization_barrier((places, used)))
        table = jax.ops.segment_sum(used, places, len(places), mode="promise_in_bounds")
        return gather(table.reshape(-1, size).T, units.unit)

    def draw(self, numbers: jax.Array, alike: bool = False) -> jax.Array:
        """(N, resamples) how each resample changes each row's mass, to first order.

        If the units are ``alike``, a resample keeps each sample's total by itself.
        """
        units = self.units
        mass, dtype = units.mass[:, None], units.mass.dtype
        extra = mass * (self.counts(numbers) - 1).astype(dtype)
        if not alike:
            share = ratio(mass, total_by(units.group, mass)[units.group])
            extra -= share * total_by(units.group, extra)[units.group]
        # A resample's spread falls short of a sample's by Bessel's factor.
        size = units.size[units.unit].astype(dtype)[:, None]
        return extra * jax.lax.optimization_barrier(ratio(size, size - 1) ** 0.5)


def centred(values: jax.Array, ids: jax.Array, mass: jax.Array) -> jax.Array:
    """(k, N) values less their weighted mean over the rows with the same id."""
    means = ratio(total_by(ids, (values * mass).T), total_by(ids, mass)[:, None])
    return values - means[ids].T


@staged()
def _find_units(layout: Layout, in_x: Array, weights: Array) -> tuple[Units, Strata, list, Array]:
    row = np.arange(len(in_x))
    start = layout.strata()[0][layout.unit]
    mass, mix = _in_one_mix(start, in_x, weights)
    mask = mass > 0

    def by_side(ids: Array) -> Array:
        return first_appearance(2 * ids + in_x, mask)

    def in_stratum(marked: Array) -> Array:
        return total_by(stratum, (marked & mask).astype(np.int32))[stratum] > 0

    # From here on, the first row of a set names it.
    stratum, cluster = (first_appearance(ids, mask) for ids in (start, layout.unit))
    side = by_side(stratum)
    cell = xp.where(in_stratum(in_x != in_x[cluster]), stratum, side)
    clusters_in_side = total_by(side, (mask & (by_side(cluster) == row)).astype(np.int32))
    paired = in_stratum(clusters_in_side[side] < 2)
    block = xp.where(paired, (paired & mask).argmax(), stratum).astype(np.int32)
    strata = Strata(block, xp.where(paired, block, cell), xp.where(paired, stratum, cluster))

    many = _effective(mix) > FEWEST_UNITS - 0.01
    drawn = lay_out(in_x, mask, xp.where(many, 0, cell), xp.where(many, stratum, cluster))
    first, _, size = drawn.strata()
    group = xp.where(many, in_x, side).astype(np.int32)
    units = Units(drawn.unit, first * (size > 0), size, mass, group)
    effective = [_effective(total_by(units.unit, mass * own)) for own in (in_x, ~in_x)]
    return units, strata, effective, ~many & (paired & mask).any() & ((mix > 0).sum() > 1)


def _in_one_mix(stratum: Array, in_x: Array, weights: Array) -> tuple[Array, Array]:
    """Each row's share of its sample when both have the same mix of strata, and that mix.

    The mix is Mantel and Haenszel's, which leaves out a stratum that one sample lacks.
    """
    sides = (in_x, ~in_x)
    weights = xp.where(
        in_x, *(_shares(weights * side) * (side & (weights > 0)).sum() for side in sides)
    )
    totals = [total_by(stratum, weights * side) for side in sides]
    mix = _shares(ratio(totals[0] * totals[1], totals[0] + totals[1]))
    mass = weights * xp.where(in_x, *(ratio(mix, total)[stratum] for total in totals))
    return xp.where(in_x, *(_shares(mass * side) for side in sides)), mix


def _effective(shares: Array) -> Array:
    """Kish's count of equal units that would give a mean the same variance."""
    return ratio(shares.sum(), (shares**2).sum())


def _shares(values: Array) -> Array:
    return ratio(values, values.sum())
