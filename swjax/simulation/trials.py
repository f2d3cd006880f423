"""Run independent trials in batches of bounded memory. Trial ``i`` depends on the key and ``i``."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params
from jax.sharding import Mesh
from tqdm.auto import tqdm

from swjax.devices import entered, map_over_devices, replicate
from swjax.inputs import default_float, is_traced

Sampler = Callable[[jax.Array, int], Any]
Test = Callable[[jax.Array, Any, Any], Any]
Outcomes = tuple[jax.Array, jax.Array]
"""A p-value and a decision for each trial."""

# The largest array of a batch stays near this size. A CPU is fastest while it fits the cache.
_CPU_BATCH_BYTES, _ACCELERATOR_BATCH_BYTES = 2**20, 2**28
_LARGEST_BATCH = 256


class Trial(NamedTuple):
    """What one trial does. Static under ``jit``, so the same functions compile once."""

    sample: Sampler
    test: Test
    n: int
    alpha: float | None
    kinds: tuple[type, ...] = ()  # callable NamedTuples of two classes can compare equal


def run_trials(
    key: jax.Array, trial: Trial, numbers: range, batch_size: int | None, mesh: Mesh | None
) -> Outcomes:
    """The outcomes of the trials with these numbers. A concrete NaN p-value raises an error."""
    count, devices = len(numbers), 1 if mesh is None else mesh.size
    batch_size = min(batch_size or _batch_that_fits(key, trial, mesh), -(-count // devices))
    # The last trial is repeated to fill the last batch, so that one compilation serves.
    padded = np.pad(np.array(numbers, np.uint32), (0, -count % (devices * batch_size)), "edge")
    batches = padded.reshape(-1, devices, batch_size)
    key = replicate(mesh, key)

    def run(batch: Any) -> Outcomes:
        with entered(mesh):
            return _run_batch(key, batch, trial, mesh)

    finished = []
    # `disable=None` hides the bar from pipes and logs, and `delay` from short runs.
    with tqdm(total=count, unit="trial", desc=f"n={trial.n}", disable=None, delay=2) as bar:
        for batch in batches:
            outcomes = run(batch)
            if is_traced(outcomes):  # under the caller's jit or vmap the loop belongs to XLA
                pvalues, rejects = jax.lax.map(run, batches)
                return pvalues.ravel()[:count], rejects.ravel()[:count]
            finished.append(jax.device_get(outcomes))
            _require_pvalues(finished[-1][0], batch.ravel())
            bar.update(min(batch.size, count - (len(finished) - 1) * batch.size))
    pvalues, rejects = (
        jnp.asarray(np.concatenate(part)[:count]) for part in zip(*finished, strict=True)
    )
    return pvalues, rejects


@partial(jax.jit, static_argnames=("trial", "mesh"))
def _run_batch(key: jax.Array, batch: jax.Array, trial: Trial, mesh: Mesh | None) -> Outcomes:
    def run(numbers: jax.Array, key: jax.Array) -> Outcomes:
        if len(numbers) == 1:  # vmap would slow the test's own loops for nothing
            return jax.tree.map(jnp.atleast_1d, _run_one(key, numbers[0], trial))
        return jax.vmap(lambda number: _run_one(key, number, trial))(numbers)

    outcomes = run(batch[0], key) if mesh is None else map_over_devices(run, mesh, batch, key)
    return jax.tree.map(jnp.ravel, outcomes)


@partial(jax.jit, static_argnames="trial")
def _run_one(key: jax.Array, number: jax.Array, trial: Trial) -> Outcomes:
    data_key, test_key = jax.random.split(jax.random.fold_in(key, number))
    try:
        samples = trial.sample(data_key, trial.n)
        if not isinstance(samples, tuple | list) or len(samples) != 2:
            raise ValueError("sample(key, n) must return a pair (x, y).")
        if not is_traced(samples):
            raise ValueError(
                "The sampler ignores its key, so every trial would see the same data. Draw with "
                "jax.random, or wrap NumPy code in jax.pure_callback."
            )
        result = trial.test(test_key, *samples)
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise ValueError(
            "The sampler and the test must be traceable by JAX. Wrap NumPy or SciPy code in "
            "jax.pure_callback, as docs/simulation.md shows."
        ) from error
    return _read_result(result, trial.alpha)


def _read_result(result: Any, alpha: float | None) -> Outcomes:
    if alpha is None and not (hasattr(result, "pvalue") and hasattr(result, "reject")):
        raise ValueError(
            "test must return a result with `pvalue` and `reject`. For a test that gives only "
            "a p-value, pass alpha."
        )
    pvalue = jnp.asarray(getattr(result, "pvalue", result), default_float())
    if pvalue.ndim:
        raise ValueError(f"test must return one p-value, not shape {pvalue.shape}.")
    return pvalue, jnp.asarray(result.reject, bool) if alpha is None else pvalue <= alpha


def _require_pvalues(pvalues: np.ndarray, numbers: np.ndarray) -> None:
    if np.isnan(pvalues).any():
        raise ValueError(
            f"The p-value of trial {numbers[np.isnan(pvalues).argmax()]} is NaN: the sampler gave "
            "a NaN or an infinity, or the test refused the data."
        )


def _batch_that_fits(key: jax.Array, trial: Trial, mesh: Mesh | None) -> int:
    """Size a batch from the largest array in one trial, which tracing shows without compiling."""
    platform = jax.default_backend() if mesh is None else mesh.devices.flat[0].platform
    budget = _CPU_BATCH_BYTES if platform == "cpu" else _ACCELERATOR_BATCH_BYTES
    jaxpr = jax.make_jaxpr(lambda key: _run_one(key, jnp.uint32(0), trial))(key).jaxpr
    return min(max(1, budget // max(_array_bytes(jaxpr))), _LARGEST_BATCH)


def _array_bytes(jaxpr: Any) -> Iterator[int]:
    for equation in jaxpr.eqns:
        for variable in equation.outvars:
            if isinstance(variable.aval, jax.core.ShapedArray):
                yield variable.aval.size * variable.aval.dtype.itemsize
        for inner in jaxprs_in_params(equation.params):
            yield from _array_bytes(inner)
