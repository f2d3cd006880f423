"""Run independent trials in batches of bounded memory. Trial ``i`` depends on the key and ``i``."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from swjax.core import xp
from swjax.core.compilation import bind, compiled
from swjax.core.devices import Devices, entered, map_over_devices
from swjax.core.driver import map_batches
from swjax.core.edge import require
from swjax.core.footprint import Footprint, footprint
from swjax.core.numerics import Array, default_float
from swjax.core.platforms import runs_on_cpu
from swjax.core.programs import fingerprint
from swjax.core.randomness import Purpose, private_key
from swjax.core.sharding import replicate
from swjax.core.tracing import is_eager, is_traced
from swjax.inputs import MOST_VALUES
from swjax.permutation.design import Design

Sampler = Callable[[jax.Array, int], Any]
Test = Callable[..., Any]
Outcomes = tuple[Any, Any]
"""A p-value and a decision for each trial."""

# The largest array of a batch stays near this size. A CPU is fastest while it fits the cache.
_CPU_BATCH_BYTES, _ACCELERATOR_BATCH_BYTES = 2**20, 2**28
_LARGEST_BATCH = 256
# On a CPU, compiling a whole trial costs as much as the gates of about so many eager calls.
_FEW_TRIALS = 500


class Trial(NamedTuple):
    """What one trial does. Static under ``jit``, so the same program compiles once."""

    sample: Sampler
    test: Test
    n: int
    alpha: float | None
    fingerprint: Hashable = None


def run_trials(
    key: jax.Array, trial: Trial, numbers: range, batch_size: int | None, mesh: Devices | None
) -> Outcomes:
    """The outcomes of these trials. A concrete NaN raises an error."""
    count, devices = len(numbers), 1 if mesh is None else mesh.size
    is_short = count <= _FEW_TRIALS and batch_size is None and mesh is None and runs_on_cpu()
    if is_short and is_eager() and _shares_its_code(trial.test):
        with suppress(_TracedSampleError):
            return run_trials_eagerly(key, trial, numbers)
    trial, needs = _record(key, trial)
    size = devices * _size_batch(trial.n, needs, mesh, batch_size, -(-count // devices))
    ends = np.array([numbers[0], numbers[-1]], np.int32)
    compute = bind(_run_and_mend, replicate(mesh, key), key, ends, trial=trial, mesh=mesh)
    return map_batches(compute, count, lambda: size, "trial", f"n={trial.n}")


def run_trials_eagerly(key: jax.Array, trial: Trial, numbers: range) -> Outcomes:
    """The same outcomes, from an eager call of the test on each sample.

    Only the sampler is compiled for this n, since swjax's tests share their size classes.
    """
    sampling, needs = _record(key, trial._replace(test=_no_test, alpha=0.5))
    _size_batch(trial.n, needs, None, 1, 1)
    trial = trial._replace(fingerprint=sampling.fingerprint)
    if not is_eager() or is_traced(_sample_of(key, numbers[0], trial)):
        raise _TracedSampleError("sample_size runs on the host; call it outside jit and vmap.")

    def run(batch: np.ndarray) -> Outcomes:
        return jax.tree.map(np.atleast_1d, _run_eagerly(key, numbers[batch[0]], trial))

    return map_batches(bind(run), len(numbers), lambda: 1, "trial", f"n={trial.n}")


class _TracedSampleError(ValueError):
    """The call is traced, or the sampler closes over a tracer."""


def _shares_its_code(test: Test) -> bool:
    """Whether the test is swjax's own, with no function of the user's among its settings."""
    if isinstance(test, partial):
        settings = jax.tree.leaves((test.args, test.keywords))
        return _shares_its_code(test.func) and not any(map(callable, settings))
    return str(getattr(test, "__module__", "")).startswith("swjax.")


def _run_and_mend(
    shared_key: jax.Array,
    key: jax.Array,
    ends: Array,
    batch: Array,
    trial: Trial,
    mesh: Devices | None,
) -> Outcomes:
    # The last trial is repeated to fill the last batch, so that one compilation serves.
    numbers = xp.minimum(ends[0] + batch, ends[1]).astype(np.uint32)
    with entered(mesh):
        outcomes = _run_batch(
            shared_key, numbers.reshape(mesh.size if mesh else 1, -1), trial, mesh
        )
    if is_traced(outcomes):
        return outcomes
    pvalues, rejects = map(np.array, outcomes)
    # Compiled code can neither say what is wrong nor change to float64. An eager call can.
    for index in np.flatnonzero(np.isnan(pvalues)):
        pvalues[index], rejects[index] = _run_eagerly(key, int(numbers[index]), trial)
    return pvalues, rejects


@compiled("trial", "mesh")
def _run_batch(key: jax.Array, batch: jax.Array, trial: Trial, mesh: Devices | None) -> Outcomes:
    def run(numbers: jax.Array, key: jax.Array) -> Outcomes:
        if len(numbers) == 1:  # vmap would slow the test's own loops for nothing
            return jax.tree.map(jnp.atleast_1d, _run_one(key, numbers[0], trial))
        return jax.vmap(lambda number: _run_one(key, number, trial))(numbers)

    outcomes = run(batch[0], key) if mesh is None else map_over_devices(run, mesh, batch, key)
    return jax.tree.map(jnp.ravel, outcomes)


def _record(key: jax.Array, trial: Trial) -> tuple[Trial, Footprint]:
    """The trial with the fingerprint that its functions have now, and what it needs."""
    program = jax.make_jaxpr(partial(_run_one, trial=trial))(key, np.uint32(0))
    return trial._replace(fingerprint=fingerprint(program)), footprint(program)


def _run_one(key: jax.Array, number: jax.Array, trial: Trial) -> Outcomes:
    try:
        return _test(trial, *_draw(key, number, trial))
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise ValueError(
            "The sampler and the test must be traceable by JAX. Wrap NumPy or SciPy code in "
            "jax.pure_callback, as docs/simulation.md shows."
        ) from error


def _sample_of(key: jax.Array, number: int, trial: Trial) -> tuple[jax.Array, Any]:
    return _draw_compiled(key, np.uint32(number), trial._replace(test=_no_test))


def _run_eagerly(key: jax.Array, number: int, trial: Trial) -> Outcomes:
    drawn = _sample_of(key, number, trial)
    try:
        pvalue, reject = _test(trial, *drawn)
    except ValueError as error:
        raise ValueError(
            f"The p-value of trial {number} is NaN, or has no value: {error}"
        ) from error
    require(not np.isnan(pvalue), f"The p-value of trial {number} is NaN.")
    return pvalue, reject


def _draw(key: jax.Array, number: jax.Array, trial: Trial) -> tuple[jax.Array, Any]:
    """The test's key, and what the sampler returns."""
    key = jax.random.fold_in(private_key(key, Purpose.SIMULATION), number)
    data_key, test_key = jax.random.split(key)
    drawn = trial.sample(data_key, trial.n)
    is_sequence = isinstance(drawn, tuple | list)
    if not is_sequence or len(drawn) - isinstance(drawn[-1], Design) != 2:
        raise ValueError("sample(key, n) must return a pair (x, y), or (x, y, design).")
    if not is_traced(drawn):
        raise ValueError(
            "The sampler ignores its key, so every trial would see the same data. Draw with "
            "jax.random, or wrap NumPy code in jax.pure_callback."
        )
    return test_key, drawn


_draw_compiled = compiled("trial")(_draw)


def _no_test(key: jax.Array, x: Any, y: Any, design: Any = None) -> float:
    return 1.0


def _test(trial: Trial, key: jax.Array, drawn: Any) -> Outcomes:
    options = {"design": drawn[2]} if len(drawn) == 3 else {}
    result, alpha = trial.test(key, *drawn[:2], **options), trial.alpha
    if alpha is None and not (hasattr(result, "pvalue") and hasattr(result, "reject")):
        raise ValueError(
            "test must return a result with one `pvalue` and `reject`. For a test that gives only "
            "a p-value, pass alpha."
        )
    pvalue = getattr(result, "pvalue", result)
    pvalue = xp.asarray(pvalue, default_float())
    if pvalue.ndim:
        raise ValueError(f"test must return one p-value, not shape {pvalue.shape}.")
    if alpha is None:
        return pvalue, xp.asarray(result.reject, bool)
    return xp.where(_can_reach(alpha, result), pvalue, np.nan), pvalue <= alpha


def _can_reach(alpha: float, result: Any) -> Any:
    """Refuse too few permutations. A tiny sample, whose splits are all listed, has power 0."""
    null = getattr(result, "null_distribution", None)
    if null is None or alpha * (len(null) + 1) > 1 - 1e-6:
        return True
    return require(
        xp.asarray(null)[0] == xp.asarray(result.statistic),
        f"With {len(null)} permutations the test could never reject at alpha={alpha:g}. Give it "
        f"num_permutations of at least {int(np.ceil(1 / alpha)) - 1}.",
    )


def _size_batch(
    n: int, needs: Footprint, mesh: Devices | None, wanted: int | None, most: int
) -> int:
    """Size a batch from the largest array in one trial, and refuse one that no memory holds."""
    largest, _, matrices = needs
    on_cpu = mesh.devices.flat[0].platform == "cpu" if isinstance(mesh, Mesh) else runs_on_cpu()
    budget = _CPU_BATCH_BYTES if on_cpu else _ACCELERATOR_BATCH_BYTES
    longest = 1 if on_cpu and matrices else _LARGEST_BATCH  # see `unbatched_on_cpu`
    size = min(wanted or min(max(1, budget // largest), longest), most)
    require(
        size * largest <= 8 * MOST_VALUES,
        f"{size:,} trial(s) at n={n:,} would make an array of {size * largest:,} bytes, but "
        f"the limit is {8 * MOST_VALUES:,}. Use a smaller n or batch_size.",
    )
    return size
