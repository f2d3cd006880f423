"""The paper's seven tests at its settings, and their power and time against n."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
from matplotlib.axes import Axes

import swjax
from experiments.paper.scenarios import SCENARIOS, TITLES
from experiments.rates import plain_power
from experiments.runner import Run
from experiments.timing import median_seconds

PERMUTATIONS, TRIALS = 200, 150
SW_SHARES = {"SW, L = n/2": 0.5, "SW, L = n": 1, "SW, L = 2n": 2}
STYLES = {
    "SW, L = n/2": {"color": "#9ecae1"},
    "SW, L = n": {"color": "#4292c6"},
    "SW, L = 2n": {"color": "#08306b"},
    "MMD, linear": {"color": "C7", "linestyle": "--", "marker": "s"},
    "MMD, Gaussian": {"color": "C1", "linestyle": "--", "marker": "s"},
    "MMD, Laplace": {"color": "C3", "linestyle": "--", "marker": "s"},
    "Projected W": {"color": "C2", "linestyle": ":", "marker": "^"},
}


def make_test(name: str, n: int, permutations: int = PERMUTATIONS) -> Callable:
    if name in SW_SHARES:
        count = round(SW_SHARES[name] * n)
        return partial(swjax.sw_test, num_projections=count, num_permutations=permutations)
    if name.startswith("MMD"):
        kernel = name.removeprefix("MMD, ").lower()
        return partial(swjax.mmd_test, kernel=kernel, num_permutations=permutations)
    return partial(swjax.projected_wasserstein_test, num_permutations=permutations)


def tests_to_run(run: Run) -> list[str]:
    return run.choose(list(STYLES), quick=["MMD, linear"])


def rate_of(result: swjax.RateResult) -> dict[str, Any]:
    return {"rate": result.rate, "low": result.low, "high": result.high}


def draw_rates(ax: Axes, sizes: list, rates: list[dict], **options: Any) -> None:
    swjax.plot.power_curve(sizes, [SimpleNamespace(**rate) for rate in rates], ax, **options)


def power(key: jax.Array, scenario: str, test: str, n: int, trials: int, permutations: int) -> dict:
    chosen = make_test(test, n, permutations)
    return plain_power(key, SCENARIOS[scenario], chosen, n, trials)


def draw_power(run: Run, ax: Axes, scenario: str, sizes: list[int]) -> dict[str, list[float]]:
    """Draw every test's power curve, and return the rates."""
    sizes, rates = run.choose(sizes, quick=[8]), {}
    settings = {"trials": run.choose(TRIALS, quick=2), "permutations": PERMUTATIONS}
    for test in tests_to_run(run):
        cells = [run.cell(power, scenario=scenario, test=test, n=n, **settings) for n in sizes]
        draw_rates(ax, sizes, cells, label=test, **STYLES[test])
        rates[test] = [round(cell["rate"], 3) for cell in cells]
    ax.set_title(TITLES[scenario])
    return rates


def devices_present() -> dict[str, jax.Device]:
    """The CPU, and the first accelerator if there is one."""
    return {device.device_kind: device for device in (jax.devices("cpu")[0], jax.devices()[0])}


def warm_seconds(
    key: jax.Array, scenario: str, tests: list[str], n: int, device: str, rounds: int
) -> dict[str, float]:
    with jax.default_device(devices_present()[device]):
        arguments = jax.device_put((key, *SCENARIOS[scenario](key, n)), devices_present()[device])
        return median_seconds({t: partial(make_test(t, n), *arguments) for t in tests}, rounds)
