"""Run independent trials in batches of bounded memory. Trial ``i`` depends on the key and ``i``."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from swjax.compilation import compiled
from swjax.devices import Devices, entered, map_over_devices, replicate, runs_on_cpu
from swjax.footprint import Footprint, footprint
from swjax.inputs import MOST_VALUES, is_plain, require
from swjax.numerics import default_float, is_traced, namespace
from swjax.permutation.design import Design
from swjax.programs import fingerprint
from swjax.progress import progress_bar
from swjax.randomness import Purpose, private_key

Sampler = Callable[[jax.Array, int], Any]
Test = Callable[..., Any]
Outcomes = tuple[Any, Any]
"""A p-value and a decision for each trial."""

# The largest array of a batch stays near this size. A CPU is fastest while it fits the cache.
_CPU_BATCH_BYTES, _ACCELERATOR_BATCH_BYTES = 2**20, 2**28
_LARGEST_BATCH = 256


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
    """The outcomes of these trials, each compiled as a whole. A concrete NaN raises an error."""
    count, devices = len(numbers), 1 if mesh is None else mesh.size
    trial, needs = _record(key, trial)
    batch_size = _size_batch(trial.n, needs, mesh, batch_size, -(-count // devices))
    # The last trial is repeated to fill the last batch, so that one compilation serves.
    padded = np.pad(np.array(numbers, np.uint32), (0, -count % (devices * batch_size)), "edge")
    batches, shared_key = padded.reshape(-1, devices, batch_size), replicate(mesh, key)

    def run(batch: Any) -> Outcomes:
        with entered(mesh):
            return _run_batch(shared_key, batch, trial, mesh)

    finished = []
    with progress_bar(count, "trial", f"n={trial.n}") as bar:
        for batch in batches:
            outcomes = run(batch)
            if is_traced(outcomes):  # under the caller's jit or vmap the loop belongs to XLA
                pvalues, rejects = jax.lax.map(run, batches)
                return pvalues.ravel()[:count], rejects.ravel()[:count]
            pvalues, rejects = map(np.array, outcomes)
            # Compiled code can neither say what is wrong nor change to float64. A plain call can.
            for index in np.flatnonzero(np.isnan(pvalues)):
                pvalues[index], rejects[index] = _run_plainly(key, batch.flat[index], trial)
            finished.append((pvalues, rejects))
            bar.update(min(batch.size, count - (len(finished) - 1) * batch.size))
    pvalues, rejects = (np.concatenate(part)[:count] for part in zip(*finished, strict=True))
    return pvalues, rejects


def run_trials_plainly(key: jax.Array, trial: Trial, numbers: range) -> Outcomes:
    """The same outcomes, from a plain call of the test on each sample.

    Only the sampler is compiled for this n, since swjax's tests share their size classes.
    """
    sampling, needs = _record(key, trial._replace(test=_no_test, alpha=0.5))
    _size_batch(trial.n, needs, None, 1, 1)
    trial = trial._replace(fingerprint=sampling.fingerprint)
    outcomes = []
    with progress_bar(len(numbers), "trial", f"n={trial.n}") as bar:
        for number in numbers:
            outcomes.append(_run_plainly(key, np.uint32(number), trial))
            bar.update()
    pvalues, rejects = map(np.array, zip(*outcomes, strict=True))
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


def _run_plainly(key: jax.Array, number: Any, trial: Trial) -> Outcomes:
    drawn = _draw_compiled(key, number, trial._replace(test=_no_test))
    require(is_plain(drawn), "sample_size runs on the host; call it outside jit and vmap.")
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
            "test must return a result with `pvalue` and `reject`. For a test that gives only "
            "a p-value, pass alpha."
        )
    pvalue = getattr(result, "pvalue", result)
    xp = namespace(pvalue)
    pvalue = xp.asarray(pvalue, default_float())
    if pvalue.ndim:
        raise ValueError(f"test must return one p-value, not shape {pvalue.shape}.")
    if alpha is None:
        return pvalue, xp.asarray(result.reject, bool)
    return xp.where(_can_reach(alpha, result), pvalue, xp.nan), pvalue <= alpha


def _can_reach(alpha: float, result: Any) -> Any:
    """Refuse too few permutations. A tiny sample, whose splits are all listed, has power 0."""
    null = getattr(result, "null_distribution", None)
    if null is None or alpha * (len(null) + 1) > 1 - 1e-6:
        return True
    xp = namespace(null)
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
