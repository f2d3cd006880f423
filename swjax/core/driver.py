"""The only loop over batches of replicates, whether they are splits, resamples or trials.

Replicate i depends on the key and on i alone, so batches change no draw. An eager call loops in
Python, which hears Ctrl-C between batches and shows progress. A traced one hands the loop to XLA.
"""

import sys
from collections.abc import Callable
from functools import lru_cache, partial
from time import monotonic
from typing import Any, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import Bound, bind, compiled
from swjax.core.edge import on_host
from swjax.core.footprint import footprint
from swjax.core.numerics import Array, Tree, even_share
from swjax.core.platforms import for_platform, per_platform, runs_on_cpu, settled_platform, sized
from swjax.core.progress import progress_bar
from swjax.core.tracing import Mode, in_mode, is_eager, is_traced

Carry = TypeVar("Carry")
Output = TypeVar("Output")
Batch_co = TypeVar("Batch_co", covariant=True)

LARGEST_BATCH = 1024
BATCH_BYTES = 2**28, 2**30
"""For a batch's largest array, on a CPU and on an accelerator."""
# Python hears Ctrl-C between compiled calls, so none should take much longer than this.
_CALL_SECONDS = 0.5
# About so many operations take that long on each.
_CALL_WORK = 2e9, 2e12

Size: TypeAlias = Callable[[], int]
"""The size of the batches. It is asked for each platform that the call may run on."""


class Resampler(Protocol[Batch_co]):
    """A pytree that draws replicates: splits of two groups, shuffles of many, or resamples."""

    def draw(self, numbers: jax.Array) -> Batch_co:
        """The replicates with these numbers."""


def scan_batches(
    step: Bound[tuple[Carry, Output]],
    total: int,
    size: Size,
    unit: str,
    *,
    first_size: int | None = None,
    is_finished: Callable[[Carry], Array] | None = None,
    description: str | None = None,
) -> tuple[Carry, Output]:
    """Run replicates 0 to ``total - 1`` in batches, or until the carry says that it is finished.

    Args:
        step: From the carry and a batch's numbers to the next carry, and arrays with an entry for
            each number. The first carry is None or zeros. Numbers may go past the total.
        first_size: A smaller batch, for a run that will probably finish early.

    Returns:
        The last carry, and the outputs. Those after an early finish are absent or zero.
    """
    carry: Any = None
    outputs: list[Output] = []
    done, eager = 0, is_eager() and not is_traced(step)
    usual = size() if eager else 0
    with progress_bar(total, unit, description) as bar:
        while eager and done < total and not (done and is_finished and is_finished(carry)):
            count = min(first_size, usual) if first_size and not done else usual
            carry, output = on_host(step(carry, np.arange(done, done + count, dtype=np.int32)))
            if is_traced(carry, output):  # A user's function has closed over a tracer.
                outputs = []
                break
            outputs.append(output)
            bar.update(min(count, total - done))
            done += count
    if not outputs:
        return _scan_traced(
            step, total, lambda: min(size(), first_size or sys.maxsize), is_finished
        )
    return carry, jax.tree.map(lambda *parts: np.concatenate(parts)[:total], *outputs)


def map_batches(
    compute: Bound[Output], total: int, size: Size, unit: str, description: str | None = None
) -> Output:
    """``compute(numbers)`` for replicates 0 to ``total - 1``, joined."""
    step = bind(_without_carry, compute)
    return scan_batches(step, total, size, unit, description=description)[1]


def add_pieces(add: Bound[Carry], sums: Carry, count: int | Array) -> Carry:
    """``add(sums, 0, count)``. An eager call times the pieces, and pauses between runs of them.

    So ``add`` must give the same bits wherever the pauses fall.
    """
    done, stride, count = 0, 1.0, int(count)
    with progress_bar(count, "piece") as bar:
        while done < count:
            start, stop = monotonic(), min(done + int(stride), count)
            sums = jax.block_until_ready(add(sums, np.int32(done), np.int32(stop)))
            bar.update(stop - done)
            done = stop
            if jax.process_count() == 1:  # Several hosts must all pause at the same places.
                stride = max(1, stride * min(8, _CALL_SECONDS / (monotonic() - start + 1e-9)))
    return sums


def fold(step: Bound[Carry], carry: Carry, stacked: tuple[Array, ...]) -> Carry:
    """``step(carry, *entries)`` for each entry of the arrays' first axis in turn."""
    if not is_eager():
        return jax.lax.scan(lambda carry, own: (step(carry, *own), None), carry, stacked)[0]
    for entries in zip(*stacked, strict=True):
        # Waiting for the last step keeps the queue short, so Ctrl-C is heard.
        carry = step(jax.block_until_ready(carry), *entries)
    return carry


def can_pause() -> bool:
    """Whether ``add_pieces`` can run here. Inside a program, the pieces are one loop."""
    return is_eager()


def size_batches(
    compute: Bound, total: int, most: int = LARGEST_BATCH, in_time: bool = True
) -> int:
    """The size of equal batches for ``compute(numbers)``, bounded in memory and perhaps in time.

    The traced program shows what each replicate adds, so no method has to estimate its own cost.
    """
    size = even_share(total, most)
    leaves, tree = jax.tree.flatten(compute)
    shapes = tuple(jax.ShapeDtypeStruct(np.shape(a), jax.typeof(a).dtype) for a in leaves)
    needs_of = partial(_needs, tree, shapes, runs_on_cpu())
    needs = needs_of(size)
    budget = np.array([sized(*BATCH_BYTES), sized(*_CALL_WORK) if in_time else np.inf])
    if size < 2 or (needs <= budget).all():
        return size
    each = np.maximum(needs - needs_of(size // 2), 1e-9) / (size - size // 2)
    # Smaller batches would only repeat what a batch shares.
    return even_share(
        total, int(np.min(np.maximum(budget, needs - each * size) / each, initial=size))
    )


@lru_cache(maxsize=256)
def _needs(
    tree: Any, shapes: tuple[jax.ShapeDtypeStruct, ...], on_cpu: bool, size: int
) -> np.ndarray:
    def call(leaves: tuple, numbers: jax.Array) -> Tree:
        return jax.tree.unflatten(tree, leaves)(numbers)

    with in_mode(Mode.PROGRAM), for_platform(on_cpu):
        found = footprint(jax.make_jaxpr(call)(shapes, jax.ShapeDtypeStruct((size,), np.int32)))
    return np.array([found.largest, found.work], float)


def _without_carry(compute: Bound[Output], _: None, numbers: Array) -> tuple[None, Output]:
    return None, compute(numbers)


def _scan_traced(
    step: Bound, total: int, size: Size, is_finished: Callable[[Tree], Array] | None
) -> tuple[Tree, Tree]:
    """The step is traced for each platform only if their batches differ."""

    def scan() -> tuple[Tree, Tree]:
        return _scan_compiled(step, total, size(), is_finished)

    if settled_platform() is not None:
        return scan()
    on_cpu = for_platform(True)(size)()
    if on_cpu >= total or on_cpu == for_platform(False)(size)():
        return _scan_compiled(step, total, on_cpu, is_finished)
    return per_platform(scan)()


@compiled("total", "size", "is_finished")
def _scan_compiled(
    step: Bound, total: int, size: int, is_finished: Callable[[Tree], Array] | None
) -> tuple[Tree, Tree]:
    def unfinished(run: tuple) -> jax.Array:
        return (run[0] < total) & ~((run[0] > 0) & (is_finished(run[1]) if is_finished else False))

    def next_batch(run: tuple) -> tuple:
        done, carry, outputs = run
        carry, output = step(carry, done + numbers)
        store = jax.lax.dynamic_update_slice_in_dim
        return done + size, carry, jax.tree.map(lambda a, b: store(a, b, done, 0), outputs, output)

    numbers = jnp.arange(size, dtype=np.int32)
    if total <= size:
        carry, outputs = step(None, numbers)
    else:
        carry, output = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, None, numbers))
        outputs = jax.tree.map(lambda a: jnp.repeat(a, -(-total // size), axis=0), output)
        _, carry, outputs = jax.lax.while_loop(
            unfinished, next_batch, (np.int32(0), carry, outputs)
        )
    return carry, jax.tree.map(lambda array: array[:total], outputs)
