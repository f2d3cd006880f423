"""Fit the adaptive statistic's weights to the design half of the problems, and write their table.

Each view's evidence is saved for every split of every problem. A smooth version of the power is
then a cheap function of the weights, and is maximised with a ridge that keeps them near equal.
"""

import argparse
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

from experiments.problems import Problem, generate_by_shape
from swjax.core.labels import Labels
from swjax.inputs import pad_rows
from swjax.permutation.engine import run
from swjax.permutation.plan import plan_test
from swjax.permutation.statistic import Evaluation
from swjax.two_sample.adaptive import weights
from swjax.two_sample.adaptive.columns import measure_columns
from swjax.two_sample.adaptive.mixture import TERMS, labels_of_views, log_odds
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.statistic import Adaptive

PROBLEMS, _PERMUTATIONS, _STEPS = 6000, 199, 60
# Chosen by cross-validation within the design half: for a view's constant, and for its other terms.
_RIDGES = np.array([2e-5, *[2e-4] * (len(TERMS) - 1)], np.float32)
# Padding changes no evidence, so a few coarse shapes save most of the compilation.
_CAPACITIES, _WIDTHS = (128, 416, 1024, 4096), (8, 32, 64, 256, 1024)


class Measured(NamedTuple):
    """For each problem and view: the evidence under each split, the observed one first, the
    terms of the view's context, and whether it has any slice."""

    evidence: Any
    context: Any
    active: Any


@dataclass(frozen=True)
class _EveryView(Adaptive):
    """The statistic, stopped before its views are mixed."""

    def finish(self, state: State, labels: Labels, sums: Any) -> Evaluation:
        evidence, weights, context, *_ = self.weigh(state, labels, sums)
        return Evaluation(evidence.sum(axis=0), jnp.zeros(()), (context, weights > 0), evidence.T)


def measure(key: jax.Array, problem: Problem) -> Measured:
    plan = plan_test(
        key, problem.x, problem.y, problem.design, 0.05, _PERMUTATIONS, None, tables=True
    )
    size, scheme = len(plan.pair.rows), plan.scheme
    capacity = next((rows for rows in _CAPACITIES if rows >= size), plan.capacity)
    values, columns = measure_columns(plan.pair, plan.features, capacity)
    width = next((own for own in _WIDTHS if own >= len(columns.weights)), len(columns.weights))
    values = jax.tree.map(lambda form: pad_rows(form.T, width).T, values)
    columns = jax.tree.map(lambda array: pad_rows(array, width), columns)
    statistic = _EveryView((width,), (), scheme.stratified, scheme.crossing, scheme.free)
    found = run(plan, statistic, values, columns).found
    return Measured(np.asarray(found.by_split).T, *found.details)


def smooth_power(table: jax.Array, measured: Measured) -> jax.Array:
    """The mean power at α = 0.05, with a smooth rank and a smooth threshold."""
    odds = jnp.exp(log_odds(table, measured.context)) * measured.active
    totals = jnp.log(jnp.einsum("pv,pvs->ps", odds, measured.evidence.clip(max=1e14)) + 1e-20)
    pvalues = jax.nn.sigmoid(6 * (totals[:, 1:] - totals[:, :1])).mean(axis=1) + 0.005
    return jax.nn.sigmoid(-2 * jnp.log(pvalues / 0.05)).mean()


@jax.jit
def fit(measured: Measured) -> jax.Array:
    """The (views, terms) table."""

    def loss(table: jax.Array) -> jax.Array:
        return 100 * (jnp.sum(_RIDGES * table**2) - smooth_power(table, measured))

    def step(state: tuple, _: None) -> tuple[tuple, None]:
        table, memory = state
        value, grad = optax.value_and_grad_from_state(loss)(table, state=memory)
        updates, memory = optimizer.update(
            grad, memory, table, value=value, grad=grad, value_fn=loss
        )
        return (table + updates, memory), None

    optimizer, start = optax.lbfgs(), jnp.zeros(measured.context.shape[1:])
    return jax.lax.scan(step, (start, optimizer.init(start)), length=_STEPS)[0][0]


def as_source(table: np.ndarray) -> str:
    rows = zip(labels_of_views(), table.astype(float).round(2).tolist(), strict=True)
    return (
        '"""The weights of the views, as `python3 run.py weights` wrote them.\n\n'
        "Each row holds the coefficients of ``mixture.TERMS`` in the logarithm of a weight.\n"
        '"""\n\n'
        f"WEIGHTS = {dict(rows)!r}\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saved", type=Path, help="a file for the evidence, read if it exists")
    saved = parser.parse_args().saved
    if saved and saved.exists():
        measured = Measured(**np.load(saved))
    else:
        problems = tqdm(generate_by_shape("design", PROBLEMS), unit="problem")
        found = [measure(jax.random.key(number), own) for number, own in enumerate(problems)]
        measured = Measured(*map(np.stack, zip(*found, strict=True)))
        if saved:
            np.savez(saved, **measured._asdict())
    Path(weights.__file__).write_text(as_source(np.asarray(fit(measured))), "utf-8")
    subprocess.run([sys.executable, "-m", "ruff", "format", weights.__file__], check=True)


if __name__ == "__main__":
    main()
