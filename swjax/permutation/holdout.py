"""Hold units out of a design, so that a test may fit itself to the others' labels."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.numerics import namespace
from swjax.permutation.draws import random_order
from swjax.permutation.layout import Layout, lay_out
from swjax.randomness import Purpose, private_key


class Seats(NamedTuple):
    """Which of a layout's unit numbers train and which are held out.

    They are fixed before the units take them at random, so the splits can be counted with no key.

    Attributes:
        cell: One number for each stratum's side. Units move only within their cell.
        train_x, train_y: The seats that train.
        held: The layout of the other seats, with one row for each seat.
    """

    cell: Any
    train_x: Any
    train_y: Any
    held: Layout


def assign_seats(layout: Layout, train_fraction: float) -> Seats:
    """Train on an even share of each sample's units."""
    xp, used = namespace(layout), layout.remaining > 0
    seat, (first, units_in_x, units) = xp.arange(len(used)), layout.strata()
    of_x, fewer = used & (seat - first < units_in_x), xp.minimum(units_in_x, units - units_in_x)
    step = round(train_fraction * 2**16)

    def evenly(among: Any) -> Any:
        return among & ((xp.cumsum(among, dtype=np.int32) * step + 2**15) % 2**16 < step)

    # A stratum with one unit on a side, such as a pair, cannot be shared between the parts.
    whole = used & evenly((fewer == 1) & (seat == first))[first]
    train_x, train_y = (
        (side & whole) | evenly(side & (fewer > 1)) for side in (of_x, used & ~of_x)
    )
    held = used & ~train_x & ~train_y
    cell = xp.where(used, 2 * first + ~of_x, 2 * len(used)).astype(np.int32)
    return Seats(cell, train_x, train_y, lay_out(of_x & held, held, first))


def seat_rows(key: jax.Array, layout: Layout, seats: Seats) -> jax.Array:
    """The seat of each row's unit, at random within its cell."""
    units = jnp.arange(len(seats.cell))
    return random_order(private_key(key, Purpose.HOLD_OUT), seats.cell, units)[layout.unit]
