"""How often the sequential test ever rejects a true null, over 1,000 looks."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import swjax
from experiments.benchmarks.race import draw_figures
from experiments.runner import Run

Shape = tuple[int, int]


def _mostly_zero(key: jax.Array, shape: Shape) -> jax.Array:
    where, size = jax.random.normal(key, (2, *shape))
    return (where > 1.645) * jnp.exp(2 * size)


LAWS: dict[str, Callable[[jax.Array, Shape], jax.Array]] = {
    "Gaussian": jax.random.normal,
    "Cauchy": jax.random.cauchy,
    "three values": lambda key, shape: jnp.floor(3 * jax.random.uniform(key, shape) ** 2),
    "95% zeros, else lognormal": _mostly_zero,
}
# The rows of x and of y in a batch, their columns, and how far both drift in the course of a run.
SETTINGS = {
    "2 + 2 rows, d = 1": (2, 2, 1, 0),
    "5 + 5 rows, d = 4": (5, 5, 4, 0),
    "1 + 9 rows, d = 4, drifting": (1, 9, 4, 2),
}


def last_pvalue(key: jax.Array, law: Callable, setting: tuple, looks: int) -> jax.Array:
    (n, m, dim, drift), (init, update) = setting, swjax.sequential_test()
    own, reference_key, rows_key = jax.random.split(key, 3)
    rows = law(rows_key, (looks * (n + m), dim)).reshape(looks, n + m, dim)
    rows += np.linspace(0, drift, looks, dtype=np.float32)[:, None, None]

    def look(state: swjax.SequentialState, batch: jax.Array) -> tuple:
        return update(state, batch[:n], batch[n:]), None

    return jax.lax.scan(look, init(own, law(reference_key, (200, dim))), rows)[0].pvalue


def level(key: jax.Array, setting: str, looks: int, trials: int) -> dict[str, dict[str, float]]:
    @jax.jit
    def trial(key: jax.Array, which: int) -> jax.Array:
        def law(key: jax.Array, shape: Shape) -> jax.Array:
            return jnp.stack([own(key, shape) for own in LAWS.values()])[which]

        return last_pvalue(key, law, SETTINGS[setting], looks)

    found = {}
    for which, name in enumerate(LAWS):
        keys = jax.random.split(jax.random.fold_in(key, which), trials)
        pvalues = np.array([trial(own, which) for own in keys])
        found[name] = {str(alpha): float(np.mean(~(pvalues > alpha))) for alpha in (0.05, 0.2)}
    return found


def main(run: Run) -> None:
    looks, trials = run.choose((1000, 200), quick=(3, 1), full=(1000, 2000))
    found = {
        f"{law}; {setting}": rates
        for setting in run.choose(list(SETTINGS), quick=[*SETTINGS][:1])
        for law, rates in run.cell(level, setting=setting, looks=looks, trials=trials).items()
    }
    run.finish(draw_figures({name: rates["0.05"] for name, rates in found.items()}), found)
