"""What is measured of each value in a case, and the views that pool those slices by fault.

Every slice treats a case's values alike, so each is as likely to be large for the truth as for a
draw. Most have an entry for each parameter, and then one for all of them together.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.powers import ratio
from swjax.core.sorting import normal_scores
from swjax.core.xp import matmul, sort_with_order
from swjax.two_sample.adaptive.pool import standardise
from swjax.two_sample.adaptive.shapes import shapes
from swjax.two_sample.adaptive.views.residuals import inverse

FAULTS = "bias", "width", "correlation", "missed mass", "shape", "input", "some inputs"
# The kinds of slice of one parameter. The first twelve are the adaptive test's shapes.
KINDS = (
    "shift", "spread", *["waves"] * 6, *["tails"] * 4, "far", "whitened", "by centre",
)  # fmt: skip
_SHAPES_OF_INPUT = np.array([0, 1, 2, 3, 8, 9], np.int32)  # itself, its square, waves and steps
_FAR = 3.5, 4.2  # the z-scores between which a value comes to count as far from all the others


class Catalogue(NamedTuple):
    """What each of S slices is, and how V views weigh them.

    Attributes:
        parameters: (2, S) those that it is of. The number d stands for all of them.
        inputs: (S,) the column of ``given`` that it is multiplied by, or -1.
        owners: (d, S) the parameters that it blames. A whitened one mixes them, and blames none.
        bases: (S,) the slice that it is, before it is multiplied by a function of ``given``.
        signed: (S,) whether a posterior of the wrong width leaves its mean at 0.
        priors: (V, S), each summing to 1.
        faults, weights, dense: (V,) each view's place among the ``FAULTS``, its weight, and whether
            it looks for small changes in many slices.
    """

    parameters: np.ndarray
    inputs: np.ndarray
    owners: np.ndarray
    bases: np.ndarray
    signed: np.ndarray
    priors: np.ndarray
    faults: np.ndarray
    weights: np.ndarray
    dense: np.ndarray


@cache
def catalogue(dim: int, columns: int) -> Catalogue:
    own, pairs = np.arange(dim + 1), np.transpose(np.triu_indices(dim, 1)).tolist()
    slices: list[tuple] = [(kind, j, j, -1) for kind in KINDS for j in own]
    slices += [("pair", *pair, -1) for pair in [*pairs, (dim, dim)]]
    slices += [
        ("input" if not shape and kind == "shift" else "some inputs", j, j, column)
        for shape in _SHAPES_OF_INPUT
        for column in range(columns)
        for kind in KINDS[:2]
        for j in own
    ]
    labels, *places = zip(*slices, strict=True)
    kinds, (first, second, inputs) = np.array(labels), np.array(places, np.int32)
    parts = {"each": first < dim, "all": first == dim, "many": first < dim}
    views = [
        (fault, weight, part == "many", chosen / chosen.sum())
        for (fault, kind), weights in _WEIGHTS.items()
        for part, weight in zip(parts, weights, strict=True)
        if weight and (chosen := (kinds == kind) & parts[part]).any()
    ]
    faults, weights, dense, priors = map(np.array, zip(*views, strict=True))
    faults = np.array([*map(FAULTS.index, faults)])
    owners = ((own[:-1, None] == first) | (own[:-1, None] == second)) & (kinds != "whitened")
    plain, place = np.sum(inputs < 0), np.arange(len(inputs))
    bases = np.where(inputs < 0, place, (place - plain) % (2 * dim + 2)).astype(np.int32)
    signed = ~np.isin(kinds, ["spread", "tails", "far"])
    return Catalogue(
        np.stack([first, second]), inputs, owners, bases, signed, priors, faults, weights, dense
    )


# For a fault and a kind of slice, the weights of a change in one parameter, of the same change in
# all, and of small changes in many. A posterior is most often a little too narrow throughout.
_WEIGHTS = {
    ("bias", "shift"): (8, 3, 4),
    ("bias", "whitened"): (3, 0, 2),
    ("width", "spread"): (8, 60, 2),
    ("correlation", "pair"): (6, 2, 3),
    ("missed mass", "far"): (3, 2, 0),
    ("shape", "tails"): (2, 1, 0),
    ("shape", "waves"): (2, 1, 0),
    ("input", "by centre"): (2, 4, 0),
    ("input", "input"): (4, 1, 4),
    ("some inputs", "some inputs"): (7, 4, 0),
}


def slices_of_cases(values: jax.Array, centres: jax.Array) -> tuple:
    """(cases, slices, K + 1) for those that ignore ``given``, and for the report the (cases, d, d)
    correlations of the draws.

    Args:
        values, centres: As in ``Cases``.
    """
    count, dim, size = values.shape
    z = normal_scores(*sort_with_order(values.reshape(-1, size))).reshape(values.shape)
    z, values = _standardised(z), _standardised(values)
    # Values show a width best if the posterior is normal, and ranks if it is not.
    blend = _standardised(z + values.clip(-4, 4))
    correlations = matmul(blend, blend.mT) / size
    # With few draws for their dimension, whitening would make all the values look alike.
    ridge = (2 * dim / (2 * dim + size)) ** 2 + 1e-3
    precision = inverse((1 - ridge) * correlations + ridge * np.eye(dim, dtype=z.dtype))
    whitened = matmul(precision, blend)
    radii = jnp.sum(blend * whitened, axis=1, keepdims=True)
    whitened = _standardised(whitened)

    # How much of the case's variance is one value's says how far it lies from the rest.
    alone = (values**2 / (size - 1)).clip(max=1 - 1e-6)
    far = (-(size - 2) * jnp.log1p(-alone) - _FAR[0] ** 2) / (_FAR[1] ** 2 - _FAR[0] ** 2)
    shaped = shapes(z.reshape(-1, size)).reshape(-1, *z.shape)
    more = far.clip(0, 1), whitened, z * centres[..., None]
    each = jnp.concatenate([shaped, jnp.stack(more)])
    together = each.sum(axis=2, keepdims=True).at[KINDS.index("spread")].set(radii)
    by_kind = jnp.concatenate([each, together], axis=2).swapaxes(0, 1).reshape(count, -1, size)

    first, second = np.triu_indices(dim, 1)
    pairs = whitened[:, first] * whitened[:, second]
    alike = pairs.sum(axis=1, keepdims=True)
    drawn = _standardised(z[..., 1:])
    return jnp.concatenate([by_kind, pairs, alike], axis=1), matmul(drawn, drawn.mT) / (size - 1)


def functions_of(given: jax.Array, mask: jax.Array) -> jax.Array:
    """(cases, functions) by which the shifts and spreads are multiplied, from normal scores.

    They are centred, so that a fault which all cases share is not blamed on an input.
    """
    functions = shapes(given.T)[_SHAPES_OF_INPUT].reshape(-1, len(given))
    return standardise(functions, mask)[0].T


def _standardised(values: jax.Array) -> jax.Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    spread = jnp.sqrt(jnp.mean(centred**2, axis=-1, keepdims=True))
    return ratio(centred, spread * (spread > 1e-6))
