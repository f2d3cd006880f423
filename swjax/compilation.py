"""``jax.jit`` with a bound on the compiled code that stays in memory.

JAX keeps thousands of executables, and on a CPU each holds up to hundreds of memory mappings. A
process that runs out of those crashes. JAX frees an executable with the function that it came
from, so each signature gets a function of its own, and the least recently used is dropped.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

import jax

from swjax.tracing import is_plain, is_traced

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MOST_PROGRAMS = 96
_MOST_TRACES = 1024


def compiled(
    *static: str, options: Mapping[str, Any] | None = None
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Compile a function as ``jax.jit`` does, in the store that all of swjax shares.

    Args:
        static: The names of the arguments that select the code.
        options: For the compiler. Only an outermost call can take them.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        names = tuple(signature(function).parameters)

        def jit_anew() -> Callable:
            twin = wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))
            return jax.jit(twin, static_argnames=static, compiler_options=dict(options or {}))

        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            named = dict(zip(names, args, strict=False), **kwargs)
            settings = tuple(named.pop(name, None) for name in static)
            leaves, tree = jax.tree_util.tree_flatten(named)
            types = [(getattr(leaf, "shape", ()), getattr(leaf, "dtype", None)) for leaf in leaves]
            store = _traces if is_traced(leaves) and not is_plain() else _programs
            return store(jit_anew, (settings, tree, *types))(*args, **kwargs)

        return call

    return decorate


def _entry(jit_anew: Callable[[], Callable], signature: Hashable) -> Callable:
    return jit_anew()


_programs = lru_cache(MOST_PROGRAMS)(_entry)
# A call inside another `jit` leaves only a trace. Those are many, and must not evict programs.
_traces = lru_cache(_MOST_TRACES)(_entry)
