"""Shape a program for its platform: short loops over much data on an accelerator, where each turn
is a launch, and blocks that fit the cache on a CPU. The shape changes results only by rounding."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import ParamSpec, TypeVar

import jax

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_on_cpu: ContextVar[bool | None] = ContextVar("on_cpu", default=None)


def runs_on_cpu() -> bool:
    """Whether the code in hand is for a CPU. Unless that is settled, the default device says."""
    if (settled := _on_cpu.get()) is not None:
        return settled
    device = jax.config.jax_default_device or jax.local_devices()[0]  # type: ignore[attr-defined]
    return getattr(device, "platform", device) == "cpu"


def sized(cpu: Result, accelerator: Result) -> Result:
    """The setting for the platform in hand."""
    return cpu if runs_on_cpu() else accelerator


def settled_platform() -> bool | None:
    """Whether the code in hand is for a CPU, or None if the caller may compile it for either."""
    return _on_cpu.get()


@contextmanager
def for_platform(on_cpu: bool | None) -> Iterator[None]:
    token = _on_cpu.set(on_cpu)
    try:
        yield
    finally:
        _on_cpu.reset(token)


def per_platform(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that asks ``runs_on_cpu``. If that is not settled, it is traced for both
    answers, and JAX keeps the one that it compiles for."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        work = partial(function, *args, **kwargs)
        if settled_platform() is not None:
            return work()
        cpu, accelerator = (for_platform(on_cpu)(work) for on_cpu in (True, False))
        return jax.lax.platform_dependent(cpu=cpu, default=accelerator)

    return call


def unbatched_on_cpu(function: Callable) -> Callable:
    """A function that calls LAPACK, such that ``vmap`` runs it as a loop on a CPU.

    There, in JAX 0.10, two batched routines can each wait for ever on the threads of the other.
    """
    # The lambda hides defaults such as qr's `mode`, which JAX would try to trace.
    in_turn = jax.custom_batching.sequential_vmap(lambda *arrays: function(*arrays))
    return partial(jax.lax.platform_dependent, cpu=in_turn, default=function)
