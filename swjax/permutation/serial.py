"""Thin series and chains until their rows are nearly independent.

Permuting blocks would keep more rows, but fails when the samples differ in their dependence, as
a chain and independent draws do. So each sample is thinned by a stride of its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from swjax.core import xp
from swjax.core.edge import require
from swjax.core.numerics import Array
from swjax.permutation.convergence import has_stray_stretch, telling_chains
from swjax.permutation.design import Design
from swjax.permutation.strides import choose_strides

# With fewer rows a pass would mean nothing, unless the sample was small to begin with.
_FEWEST_KEPT, _SHORT_STRIDE = 7, 10
# A Markov chain needs a stride of about two autocorrelation times. A long stride of many more comes
# from a faint shift that lasts, as when one of several chains is stuck elsewhere.
_FEWEST_UNDER_DRIFT, _LONG_STRIDE, _MANY_TIMES = 30, 100, 2.7
_NAME_CHAINS = (
    "If it holds several chains, of which one may be stuck elsewhere, say how many with "
    "Design(chains=...). A trend or a burn-in looks the same, and must be taken out."
)


class Thinned(NamedTuple):
    """One sample.

    Attributes:
        mask, kept: (chains, draws) which rows take part, before thinning and after it.
        time: The autocorrelation time.
    """

    name: str
    rows: Array
    mask: Array
    kept: Array
    stride: Array
    time: Array


def thinned(
    rows: Array, mask: Array, parts: dict[str, Any], design: Design, testing: bool = False
) -> tuple[Array, Array]:
    """Which rows of each sample in turn to keep, and whether traced ones could be thinned.

    Args:
        parts: By name, the places of each sample's rows.
        testing: Whether the rows serve one test of two samples, so that one chain may stand for
            its sample.
    """
    valid: Array = True
    samples = []
    series = [rows[part] for part in parts.values()]
    masks = [
        _by_chain(name, mask[part], count)
        for (name, part), count in zip(parts.items(), design.chain_counts(len(parts)), strict=True)
    ]
    strides = choose_strides(series, masks, bool(design.paired))
    for name, own, marked, (stride, time) in zip(parts, series, masks, strides, strict=True):
        samples.append(Thinned(name, own, marked, _every(stride, marked), stride, time))
        valid &= _require_length(samples[-1])
        if len(marked) == 1:
            valid &= _require_one_law(samples[-1])

    kept: Sequence[Any] = [sample.kept for sample in samples]
    # Under pairs or strata, chains may differ from each other even if the samples do not.
    if testing and not design.paired and design.strata is None:
        kept = [*map(_with_stray_chain_exposed, samples, samples[::-1])]
    return xp.concatenate([part.ravel() for part in kept]), valid


def _by_chain(name: str, mask: Array, chains: int) -> Array:
    require(
        len(mask) % chains == 0,
        f"{name} has {len(mask)} rows, which cannot be {chains} equal chains. Check chains, and "
        "put them first in an array shaped (chains, draws, ...). Pad chains of unequal lengths, "
        "and mark their draws with where.",
    )
    return mask.reshape(chains, -1)


def _every(stride: Array, mask: Array) -> Array:
    """Counting back from a chain's last draw keeps those that are furthest from its start."""
    draws = mask.shape[1]
    last = draws - 1 - mask[:, ::-1].argmax(axis=1, keepdims=True)
    return mask & ((last - xp.arange(draws)) % stride == 0)


def _with_stray_chain_exposed(sample: Thinned, other: Thinned) -> Array:
    if len(sample.mask) == 1:
        return sample.kept
    chains = telling_chains(
        sample.rows, sample.mask, sample.time, sample.kept, other.rows, other.kept.ravel()
    )
    alone = sample.kept & chains[:, None]
    return xp.where(alone.sum() >= _FEWEST_KEPT, alone, sample.kept)


def _require_length(sample: Thinned) -> Array:
    (chains, draws), kept = sample.mask.shape, sample.kept.sum()
    small = (sample.stride <= _SHORT_STRIDE) & (chains == 1)
    # Among several chains, one that stalls for a while sets a long stride for all.
    drifts = (sample.stride > _MANY_TIMES * sample.time) | (chains > 1)
    drifts &= sample.stride > _LONG_STRIDE
    fewest = xp.where(drifts, _FEWEST_UNDER_DRIFT, _FEWEST_KEPT)
    enough = (kept >= fewest) | small | ~sample.mask.any()
    stalled = f"It was read as {chains} chains of {draws} draws. One that stalls looks the same."
    advice = _NAME_CHAINS if chains == 1 else stalled
    return require(
        enough,
        lambda: (
            f"{sample.name} is too short for its autocorrelation: its {sample.mask.sum()} rows are "
            f"worth about {kept} effective rows, and {fewest} are needed. Run it for longer. "
            + advice
        ),
    )


def _require_one_law(sample: Thinned) -> Array:
    return require(
        ~has_stray_stretch(sample.rows, sample.mask[0], sample.time),
        f"{sample.name} is not stationary: one stretch of it is unlike the rest. {_NAME_CHAINS}",
    )
