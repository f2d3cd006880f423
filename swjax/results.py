"""A short ``repr`` for the NamedTuples that swjax returns."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from swjax.numerics import is_traced


def short_repr(result: Any, shown: Sequence[str] | None = None) -> str:
    """Show a result's scalars to four digits, and its arrays by shape; or only some fields."""
    fields = [f"{name}={_describe(getattr(result, name))}" for name in shown or result._fields]
    return f"{type(result).__name__}({', '.join(fields)}{', ...' if shown else ''})"


def _describe(value: Any) -> str:
    if is_traced(value) or not isinstance(value, jax.Array | np.ndarray | np.generic | float):
        return repr(value)
    if np.ndim(value):
        return f"<array {np.shape(value)}>"
    item = np.asarray(value).item()
    return f"{item:.4g}" if isinstance(item, float) else str(item)
