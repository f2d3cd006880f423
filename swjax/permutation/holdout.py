"""Hold units out of a design, so that a test may fit itself to the others' labels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.core.randomness import Purpose, private_key
from swjax.permutation.draws import random_order
from swjax.permutation.layout import Layout, lay_out


class Holdout(NamedTuple):
    """Which of a layout's unit numbers, or slots, train and which are held out.

    They are fixed before the units take them at random, so the splits can be counted with no key.

    Attributes:
        cell: One number for each stratum's side. Units move only within their cell.
        train_x, train_y: The slots that train.
        held: The layout of the other slots, with one row for each.
    """

    cell: Array
    train_x: Array
    train_y: Array
    held: Layout


def plan_holdout(layout: Layout, train_fraction: float) -> Holdout:
    """Train on an even share of each sample's units."""
    used = layout.remaining > 0
    slot, (first, units_in_x, units) = xp.arange(len(used)), layout.strata()
    of_x, fewer = used & (slot - first < units_in_x), xp.minimum(units_in_x, units - units_in_x)
    step = round(train_fraction * 2**16)

    def evenly(among: Array) -> Array:
        return among & ((xp.cumsum(among, dtype=np.int32) * step + 2**15) % 2**16 < step)

    # A stratum with one unit on a side, such as a pair, cannot be shared between the parts.
    whole = used & evenly((fewer == 1) & (slot == first))[first]
    train_x, train_y = (
        (side & whole) | evenly(side & (fewer > 1)) for side in (of_x, used & ~of_x)
    )
    held = used & ~train_x & ~train_y
    cell = xp.where(used, 2 * first + ~of_x, 2 * len(used)).astype(np.int32)
    return Holdout(cell, train_x, train_y, lay_out(of_x & held, held, first))


def deal_slots(key: jax.Array, layout: Layout, slots: Holdout) -> jax.Array:
    """The slot of each row's unit, at random within its cell."""
    units = jnp.arange(len(slots.cell))
    return random_order(private_key(key, Purpose.HOLD_OUT), slots.cell, units)[layout.unit]
