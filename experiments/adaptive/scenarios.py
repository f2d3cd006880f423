"""The alternatives that were written one by one, by name, each a `sample(rng) -> (x, y)`."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np

from experiments.adaptive.held_out import HELD_OUT
from experiments.adaptive.joint import JOINT_CHANGES
from experiments.adaptive.suite import SUITE
from experiments.adaptive.tables import Samples


def _from_key(sample: Callable, rng: np.random.Generator, n: int) -> Samples:
    return jax.device_get(sample(jax.random.key(rng.integers(2**31)), n))


def _with_sizes(alternatives: list) -> dict[str, partial]:
    return {sample.__name__: partial(sample, n=n, m=m) for sample, n, m in alternatives}


GROUPS: dict[str, dict[str, partial]] = {
    "Location, scale and shape": {
        sample.__name__: partial(_from_key, jax.jit(sample, static_argnums=1), n=n)
        for sample, n in SUITE
    },
    "Joint changes and real tables": _with_sizes(JOINT_CHANGES),
    "Held out from the design": _with_sizes(HELD_OUT),
}
SCENARIOS = {name: sample for group in GROUPS.values() for name, sample in group.items()}
# Four of the first suite have the laws of published problems, which must stay out of the fit.
_UNSEEN = {*_with_sizes(HELD_OUT), "blob", "four", "pert1", "pert2"}
FOR_DESIGN = [name for name in SCENARIOS if name not in _UNSEEN]
