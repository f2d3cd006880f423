"""The explicit bounds of Tran and Schreuder (2026) on what a two-sample test can detect.

A *separation* is the cost SW_p^p between the two distributions, not its root. ``n`` is the size
of the smaller sample, and ``beta`` is one minus the power. Sizes and separations may be arrays.
Concrete arguments are worked in float64, and traced ones in JAX.
"""

import math
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.edge import nan_unless, public, require, short_repr
from swjax.core.numerics import Array
from swjax.inputs import (
    check_count,
    check_exponent,
    check_level,
    check_positive,
    check_probability,
    read_array,
)

__all__ = [
    "RequiredSize",
    "bounded_support_lower_bound",
    "guaranteed_separation",
    "multinomial_lower_bound",
    "required_size",
]


class RequiredSize(NamedTuple):
    """The sample size and the number of directions that Theorem 5 asks for."""

    n: Array
    num_projections: Array

    def __repr__(self) -> str:
        return short_repr(self)


@public
def guaranteed_separation(
    n: ArrayLike,
    num_projections: ArrayLike,
    *,
    radius: ArrayLike,
    p: float = 2,
    alpha: ArrayLike = 0.05,
    beta: ArrayLike = 0.2,
    num_permutations: int = 999,
) -> Array:
    """Theorem 5: ``sw_test`` has power ``1 - beta`` at any separation of at least this.

    Both distributions must lie in a ball of the given ``radius``.

    Example:
        >>> from swjax import bounds
        >>> round(float(bounds.guaranteed_separation(10_000, 10_000, radius=1)), 3)
        0.5
    """
    n, num_projections = _positive("n", n), _positive("num_projections", num_projections)
    radius, p = check_positive("radius", radius), check_exponent(p)
    num_permutations = check_count("num_permutations", num_permutations)
    alpha, beta = check_level(alpha, num_permutations), check_probability("beta", beta)

    # The margin keeps a product such as 0.29 * 100 from falling just short of a whole number.
    rank = xp.floor(alpha * (num_permutations + 1) * (1 + 2e-7))
    tail = xp.log(2 * math.e / alpha) + xp.log(2 / beta) / rank
    critical_value = xp.sqrt(8 * tail / (3 * n)) + 2**p * xp.sqrt(2 / n)
    estimation_error = xp.sqrt(xp.log(8 / beta)) * ((2 * num_projections) ** -0.5 + n**-0.5)
    return (2 * radius) ** p * (critical_value + estimation_error)


@public
def required_size(
    separation: ArrayLike,
    *,
    radius: ArrayLike,
    p: float = 2,
    alpha: ArrayLike = 0.05,
    beta: ArrayLike = 0.2,
    num_permutations: int = 999,
) -> RequiredSize:
    """The smallest n, with as many directions, at which Theorem 5 covers ``separation``.

    Example:
        >>> from swjax import bounds
        >>> int(bounds.required_size(0.5, radius=1).n)
        9983
    """
    constant = guaranteed_separation(
        1, 1, radius=radius, p=p, alpha=alpha, beta=beta, num_permutations=num_permutations
    )
    n = xp.ceil((constant / _positive("separation", separation)) ** 2)
    # A traced size stays a float, which can be NaN and is not bounded by int32.
    n = n.astype(np.int64) if xp.surely(xp.max(n) < 2.0**63) else n
    return RequiredSize(n, n)


@public
def multinomial_lower_bound(
    n: ArrayLike, *, num_categories: int, alpha: ArrayLike = 0.05, beta: ArrayLike = 0.2
) -> Array:
    """Proposition 6: no test has power above ``1 - beta`` on all pairs of distributions on
    1, ..., ``num_categories`` that are this far apart. It holds for every p, and is at most 1/2.

    Example:
        >>> from swjax import bounds
        >>> round(float(bounds.multinomial_lower_bound(100, num_categories=8)), 4)
        0.1042
    """
    num_categories = check_count("num_categories", num_categories, minimum=2)
    slack = 1 - _total_error(alpha, beta, below=1)
    constant = (num_categories * xp.log1p(4 * slack**2) / 8) ** 0.25
    return xp.minimum(constant / xp.sqrt(_positive("n", n)), 0.5)


@public
def bounded_support_lower_bound(
    n: ArrayLike,
    *,
    diameter: ArrayLike,
    dim: int,
    p: float = 2,
    alpha: ArrayLike = 0.05,
    beta: ArrayLike = 0.2,
) -> Array:
    """Proposition 7: the same for distributions in ``dim`` dimensions whose support has the
    given ``diameter``. It needs ``alpha + beta < 1/2``.

    Example:
        >>> from swjax import bounds
        >>> round(float(bounds.bounded_support_lower_bound(100, diameter=2, dim=1)), 4)
        0.0525
    """
    diameter, dim, p = (
        check_positive("diameter", diameter),
        check_count("dim", dim),
        check_exponent(p),
    )
    geometry = ((p + 1) / (math.e * (dim + p))) ** (p / 2) / math.sqrt(2 * math.e)
    information = -xp.log(2 * _total_error(alpha, beta, below=0.5))
    return diameter**p * geometry * xp.minimum(xp.sqrt(information / _positive("n", n)), 1)


def _positive(name: str, values: Array) -> Array:
    array = read_array(name, values)
    array = xp.asarray(array, xp.finest_float(array))
    positive = (array > 0) & xp.isfinite(array)
    require(positive.all(), lambda: f"{name} must be positive and finite, not {values!r}.")
    return nan_unless(positive, array)


def _total_error(alpha: Array, beta: Array, below: float) -> Array:
    total = check_probability("alpha", alpha) + check_probability("beta", beta)
    small = require(
        total < below, lambda: f"This bound needs alpha + beta < {below}, but the sum is {total:g}."
    )
    return nan_unless(small, total)
