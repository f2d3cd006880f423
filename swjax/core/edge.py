"""The edge of a call: how it is entered, how it fails, and how its results reach the user.

A concrete bad value raises ``ValueError``. A traced one cannot, so it makes the result NaN.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, Generic, ParamSpec, TypeVar

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.nesting import arrays_in
from swjax.core.numerics import Array, default_float
from swjax.core.sharding import call_unsharded, no_mesh, to_host
from swjax.core.tracing import Mode, in_mode, is_eager, is_recording, is_traced

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# JAX 0.7 has this context under `experimental`, and later versions at the top.
_enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Settle a public function's mode, and hide the caller's mesh and rules of promotion."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        arrays = arrays_in((args, kwargs))
        with (
            in_mode(Mode.TRACED if is_traced(arrays) else Mode.EAGER),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
        ):
            return call_unsharded(function, args, kwargs, arrays)

    return call


def require(holds: Any, message: str | Callable[[], str]) -> Any:
    """Raise an error unless ``holds``. A traced condition is returned, to mark a result invalid.

    A message that needs concrete values may come as a function.
    """
    if not is_traced(holds) and not holds:
        raise ValueError(message if isinstance(message, str) else message())
    return holds


def require_static(name: str, value: object) -> None:
    if is_traced(value):
        raise ValueError(
            f"{name} cannot be traced: close over it, or list it in jit's static_argnames."
        )


def nan_unless(valid: Any, tree: Result) -> Result:
    """The arrays, or NaN where they are not valid. A product makes their gradients NaN too."""
    if not is_traced(valid) and np.all(valid):
        return tree
    spoiler = xp.where(valid, np.float16(1), np.float16(np.nan))
    return jax.tree.map(lambda leaf: leaf * spoiler.astype(jnp.result_type(leaf, 1.0)), tree)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Deferred(Generic[Result]):
    """A call that waits for the host, as a pytree of the arrays among its arguments."""

    arrays: list[Array | None]
    others: tuple[Hashable, ...] = field(metadata={"static": True})
    structure: Any = field(metadata={"static": True})
    function: Callable[..., Result] = field(metadata={"static": True})

    @cached_property
    def result(self) -> Result:
        pairs = zip(on_host(self.arrays), self.others, strict=True)
        leaves = [other if array is None else array for array, other in pairs]
        return public(self.function)(*self.structure.unflatten(leaves))


def now_or_later(
    function: Callable[..., Result], *args: object, **at_hand: object
) -> Result | Deferred[Result]:
    """Run a function of the host's. Under a trace it is deferred, and so costs no compilation.

    Args:
        at_hand: What the function could make again from its arguments, and need not be kept.
    """
    if is_eager() and not is_traced(args):
        return function(*args, **at_hand)
    leaves, structure = jax.tree.flatten(args)
    arrays = [
        leaf if isinstance(leaf, jax.Array | np.ndarray | np.generic) else None for leaf in leaves
    ]
    others = (leaf if array is None else None for leaf, array in zip(leaves, arrays, strict=True))
    return Deferred(arrays, tuple(others), structure, function)


@contextmanager
def working_in(dtype: DTypeLike) -> Iterator[None]:
    """Compute in ``dtype``. Float64 that the user did not ask for goes to the CPU, as a TPU has
    none. Hand in host arrays and keys from ``on_host``, which belong to no device."""
    if dtype == default_float():
        yield
    else:
        with _enable_x64(True), jax.default_device(_device_for_float64()), no_mesh():
            yield


def _device_for_float64() -> jax.Device:
    """The CPU, or a GPU where ``JAX_PLATFORMS`` leaves the CPU out."""
    for backend in "cpu", "gpu":
        with suppress(RuntimeError):
            return jax.local_devices(backend=backend)[0]
    raise ValueError(
        "These data need float64, which only a CPU or a GPU has, but JAX_PLATFORMS leaves both "
        f"out. Add the CPU, as in JAX_PLATFORMS={jax.default_backend()},cpu."
    )


def on_host(tree: Result) -> Result:
    """Concrete arrays as NumPy's, and keys as keys that follow the default device."""

    def fetch(leaf: Any) -> Any:
        return to_host(leaf) if isinstance(leaf, jax.Array) and not is_traced(leaf) else leaf

    return jax.tree.map(fetch, tree) if not is_recording() else tree


def as_result(tree: Result) -> Result:
    """Arrays from any precision or device as JAX arrays of the default types. Compiles nothing."""

    def narrow(leaf: Any) -> Any:
        leaf = np.asarray(leaf)
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype), copy=False)

    # Tracers stay out of the transfer, which fails on arrays that `vmap` batches on different axes.
    leaves, structure = jax.tree.flatten(tree)
    with np.errstate(over="ignore"):
        moved = iter(jax.device_put([narrow(leaf) for leaf in leaves if not is_traced(leaf)]))
    return jax.tree.unflatten(structure, [own if is_traced(own) else next(moved) for own in leaves])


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
