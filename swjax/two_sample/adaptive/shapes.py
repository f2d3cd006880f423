"""Ten functions of a standardised slice, whose means show how its distribution has changed."""

from typing import Any

import numpy as np

from swjax.numerics import namespace

# Location and spread; four ever faster waves, for skew and modes; and two steps in each tail.
SHAPE_WEIGHTS = np.array([18, 8, 13, 11, 9, 7, 11, 11, 11, 11]) / 110
"""How likely each change is in one column alone. The views of location see its shifts too."""
LINE_WEIGHTS = np.array([55, 15, 4, 3, 2, 1, 5, 5, 5, 5]) / 100
"""The same for a line such as a radius, whose shift no other view sees."""


def shapes(z: Any) -> Any:
    """(shapes, slices, rows) from (slices, rows) values."""
    # Chebyshev polynomials of this bounded function are nearly cosines of the ranks.
    xp = namespace(z)
    u = z / xp.sqrt(0.9 * z * z + 1.08)
    waves = [u, 2 * u * u - 1]
    for _ in range(4):
        waves.append(2 * u * waves[-1] - waves[-2])
    steps = (xp.clip(0.5 + 3 * (side * z - cut), 0, 1) for cut in (1.3, 2) for side in (1, -1))
    return xp.stack([z, z * z - 1, *waves[2:], *steps])
