"""The adaptive test's false alarms on null data and real tables, at equal and unequal sizes."""

from collections.abc import Callable

import jax
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.adaptive.tables import shipped
from experiments.runner import Run

DIM = 5
LAWS = {
    "Gaussian": lambda rng, size: rng.normal(size=(size, DIM)),
    "Cauchy": lambda rng, size: rng.standard_cauchy((size, DIM)),
    "binary": lambda rng, size: rng.random((size, DIM)) < [0.02, 0.1, 0.2, 0.5, 0.5],
    "few-valued": lambda rng, size: rng.integers(0, 3, (size, DIM)),
    "duplicated rows": lambda rng, size: rng.choice(rng.normal(size=(8, DIM)), size),
}
# Real tables as they come, with their text and gaps.
TABLES: dict[str, Callable] = {
    name: lambda rng, size, name=name: shipped("plotnine", name).sample(size, random_state=rng)
    for name in ("penguins", "diamonds")
}


def false_alarms(key: jax.Array, laws: list[str], n: int, m: int, trials: int) -> dict:
    """For each law, how often the test rejects, flags any view, and flags any feature."""
    data_key, test_key = jax.random.split(key)
    rng, rates = np.random.default_rng(np.asarray(jax.random.key_data(data_key))), {}
    for law in laws:
        pvalues = []
        for trial_key in jax.random.split(test_key, trials):
            rows = (LAWS | TABLES)[law](rng, n + m)
            found = swjax.adaptive_test(trial_key, rows[:n], rows[n:])
            views = jax.device_get(list(found.view_pvalues.values()))
            pvalues.append([found.pvalue, min(views), np.asarray(found.feature_pvalues).min()])
        shares = np.mean(np.array(pvalues) <= 0.05, axis=0)
        rates[law] = dict(zip(("test", "any view", "any feature"), shares, strict=True))
    return rates


def main(run: Run) -> None:
    sizes, trials = run.choose(([(30, 30), (12, 48)], 500), quick=([(8, 8)], 2))
    laws = run.choose([*LAWS, *TABLES], quick=list(LAWS))
    figure, summary = Figure(figsize=(9, 3), layout="constrained"), {}
    for ax, (n, m) in zip(figure.subplots(1, 2, sharey=True), sizes, strict=False):
        rates = summary[f"{n} vs {m}"] = run.cell(false_alarms, laws=laws, n=n, m=m, trials=trials)
        error = 1.96 * np.sqrt(0.05 * 0.95 / trials)
        ax.axvspan(0.05 - error, 0.05 + error, color="0.9", label="α ± sampling error")
        for event, marker in ("test", "o"), ("any view", "+"), ("any feature", "x"):
            ax.plot([rates[law][event] for law in rates], list(rates), marker, label=event)
        ax.set(title=f"{n} vs {m} rows", xlabel="false alarm rate", xlim=(0, 0.1))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    run.finish(figure, summary)
