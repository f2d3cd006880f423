"""The smallest cost detected with power 0.8 against n, between the paper's two bounds."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import swjax
from experiments.paper.comparison import PERMUTATIONS
from experiments.runner import Run

# Both families put 2 * cost / k more mass on the odd points of 1..k, and as much less on the
# even ones. That mass moves by 1, so SW_p^p is `cost` for every p.
CATEGORIES = {"two points": 2, "multinomial": 8}


def sample(key: jax.Array, n: int, categories: int, cost: jax.Array) -> tuple[jax.Array, jax.Array]:
    x_key, pair_key, side_key = jax.random.split(key, 3)
    pairs = jax.random.randint(pair_key, (n,), 0, categories // 2)
    y = 2 * pairs + 1 + jax.random.bernoulli(side_key, 0.5 - cost, (n,))
    return jax.random.randint(x_key, (n,), 1, categories + 1), y


def detected_cost(key: jax.Array, categories: int, n: int, trials: int, permutations: int) -> float:
    """Bisect on the cost, with the same random numbers at every cost."""
    test = partial(swjax.sw_test, num_permutations=permutations)

    @jax.jit
    def power_at(cost: jax.Array) -> jax.Array:
        family = partial(sample, categories=categories, cost=cost)
        return swjax.power(key, family, test, n, num_trials=trials).rate

    low, high = 0.5 / n**0.5, 0.5
    for _ in range(8):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if power_at(jnp.float32(middle)) >= 0.8 else (middle, high)
    return high


def main(run: Run) -> None:
    sizes, trials = run.choose(([400, 800, 1600, 3200, 6400], 300), quick=([8, 9], 2))
    families = run.choose(CATEGORIES, quick={"two points": 2})
    figure, summary = Figure(figsize=(9, 3.8), layout="constrained"), {}
    for ax, (family, k) in zip(figure.subplots(1, 2), families.items(), strict=False):
        costs = [
            run.cell(detected_cost, categories=k, n=n, trials=trials, permutations=PERMUTATIONS)
            for n in sizes
        ]
        slope = np.polyfit(np.log(sizes), np.log(costs), 1)[0]
        # On the line one direction is as good as any number, so the guarantee may take L = n.
        grid = np.array(sizes)
        upper = swjax.bounds.guaranteed_separation(
            grid, grid, radius=(k - 1) / 2, num_permutations=PERMUTATIONS
        )
        if family == "two points":
            name, lower = (
                "Proposition 7",
                swjax.bounds.bounded_support_lower_bound(grid, diameter=1, dim=1),
            )
        else:
            name, lower = (
                "Proposition 6",
                swjax.bounds.multinomial_lower_bound(grid, num_categories=k),
            )
        ax.loglog(sizes, upper, "--", color="C3", label="Theorem 5: enough for this test")
        ax.loglog(sizes, costs, "o-", color="C0", label=f"detected, slope {slope:.2f}")
        ax.loglog(sizes, lower, ":", color="C2", label=f"{name}: too small for any test")
        ax.set(xlabel="n = m", ylabel="cost SW₂²", title=f"{family.capitalize()} on 1..{k}")
        ax.set_xticks(sizes, map(str, sizes))
        ax.minorticks_off()
        ax.margins(y=0.35)
        ax.legend(fontsize="small", loc="upper right")
        summary[family] = {"slope": slope, "detected": costs, "upper": upper, "lower": lower}
    run.finish(figure, summary)
