"""A short ``repr`` for the NamedTuples that swjax returns."""

from typing import Any

import jax
import numpy as np

from swjax.inputs import is_traced


def short_repr(result: Any) -> str:
    """Show a result's scalars to four digits, and its arrays by shape."""
    fields = (f"{name}={_describe(value)}" for name, value in result._asdict().items())
    return f"{type(result).__name__}({', '.join(fields)})"


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"<{len(value)} entries>"
    if is_traced(value) or not isinstance(value, jax.Array | np.ndarray | np.generic | float):
        return repr(value)
    if np.ndim(value):
        return f"<array {np.shape(value)}>"
    item = np.asarray(value).item()
    return f"{item:.4g}" if isinstance(item, float) else str(item)
