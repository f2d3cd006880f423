"""Whether values are traced, and whether a caller's ``jit`` is recording."""

from functools import cache
from typing import Any

import jax
import numpy as np
from jax.ad_checkpoint import checkpoint_name


def is_traced(*values: Any) -> bool:
    """Whether any of the values is known only when a compiled function runs."""
    return any(map(_is_tracer_type, map(type, jax.tree_util.tree_leaves(values))))


def is_plain(*values: Any) -> bool:
    """Whether a call runs now: nothing is traced, and no caller's ``jit`` is recording it."""
    # Naming a value is the cheapest operation that a `jit` would record.
    return not is_traced(values, checkpoint_name(np.int32(0), "probe"))


@cache
def _is_tracer_type(kind: type) -> bool:
    return issubclass(kind, jax.core.Tracer)
