"""The level and power of posterior_test on seven faults, beside TARP, pted's test and ranks."""

from collections.abc import Callable

import jax
import numpy as np
import pandas as pd
import scipy.stats
from matplotlib.figure import Figure
from numpy.random import Generator
from scipy.spatial.distance import cdist

import swjax
from experiments.fresh_process import first_call
from experiments.runner import Run
from experiments.smooth.laws import host_generator, trial_keys
from swjax.checks.posterior.findings import faults_found

# For each fault, its dose and what the report should name first.
FAULTS = {
    "none": (0.0, ""),
    "ignores its input": (1.0, "input"),
    "biased": (0.25, "bias"),
    "too narrow": (0.07, "width"),
    "too wide": (0.08, "width"),
    "wrongly correlated": (0.25, "correlation"),
    "missing a mode": (0.03, "missed mass"),
    "wrong for some inputs": (0.7, "some inputs"),
}


def simulate(rng: Generator, fault: str, count: int, size: int, dim: int) -> tuple:
    """Truths, draws and inputs. The right posterior is normal, about a linear map of the input.

    The map and the correlations are drawn anew for each study.
    """
    dose, given = FAULTS[fault][0], rng.normal(size=(count, dim))
    means = given @ scipy.stats.ortho_group.rvs(dim, random_state=rng)
    factor = np.eye(dim) + 0.15 * rng.normal(size=(dim, dim))
    factor /= np.linalg.norm(factor, axis=0)
    errors, draws = rng.normal(size=(count, dim)), rng.normal(size=(count, size, dim))
    first, second = rng.choice(dim, 2, replace=False)
    if fault == "wrongly correlated":
        errors[:, first] = dose * errors[:, second] + (1 - dose**2) ** 0.5 * errors[:, first]
    errors, draws = errors @ factor, draws @ factor
    if fault == "ignores its input":
        draws += rng.normal(size=draws.shape) - means[:, None]
    elif fault == "biased":
        draws[..., first] += dose
    elif fault in ("too narrow", "too wide"):
        draws *= 1 + dose * (1 if fault == "too wide" else -1)
    elif fault == "missing a mode":
        errors[:, first] += 6 * (rng.random(count) < dose)
    elif fault == "wrong for some inputs":
        draws[..., first] += dose * (given[:, second, None] > 1)
    return means + errors, means[:, None] + draws, given


def _uniformity(rng: Generator, ranks: np.ndarray, size: int) -> np.ndarray:
    return scipy.stats.kstest((ranks + rng.random(ranks.shape)) / (size + 1), "uniform").pvalue


def by_ranks(rng: Generator, truths: np.ndarray, draws: np.ndarray, given: np.ndarray) -> float:
    """Talts et al. (2018): each parameter's ranks, with Bonferroni's correction."""
    ranks = (draws < truths[:, None]).sum(axis=1)
    return truths.shape[1] * _uniformity(rng, ranks, draws.shape[1]).min()


def by_tarp(rng: Generator, truths: np.ndarray, draws: np.ndarray, given: np.ndarray) -> float:
    """Lemos et al. (2023): ranks of the distance to a random point."""
    points = rng.uniform(truths.min(axis=0), truths.max(axis=0), truths.shape)
    return _tarp_from(rng, points, truths, draws)


def by_tarp_given(
    rng: Generator, truths: np.ndarray, draws: np.ndarray, given: np.ndarray
) -> float:
    return _tarp_from(rng, given, truths, draws)


def _tarp_from(rng: Generator, points: np.ndarray, truths: np.ndarray, draws: np.ndarray) -> float:
    far, others = (
        np.linalg.norm(own - points[:, None], axis=2) for own in (truths[:, None], draws)
    )
    return float(_uniformity(rng, (others < far).sum(axis=1), draws.shape[1]))


def by_energy(rng: Generator, truths: np.ndarray, draws: np.ndarray, given: np.ndarray) -> float:
    """The coverage test of Stone's pted: each truth's energy distance is ranked among those of
    its draws, and Fisher's method joins the cases. Here every rank is exact, not sampled."""
    cases = np.concatenate([truths[:, None], draws], axis=1)
    sums = np.array([cdist(rows, rows).sum(axis=1) for rows in cases])
    pvalues = ((sums > sums[:, :1]).sum(axis=1) + rng.random(len(sums))) / cases.shape[1]
    tail = scipy.stats.chi2.sf(-2 * np.log(pvalues).sum(), 2 * len(pvalues))
    return 2 * min(tail, 1 - tail)


PEERS: dict[str, Callable] = {
    "TARP": by_tarp,
    "TARP at the input": by_tarp_given,
    "pted": by_energy,
    "ranks": by_ranks,
}


def rates(key: jax.Array, fault: str, shape: list[int], trials: int) -> dict[str, float]:
    rng, found = host_generator(key, list(FAULTS).index(fault)), []
    named: list[float] = []
    for trial_key in trial_keys(key, trials):
        truths, draws, given = simulate(rng, fault, *shape)
        result = swjax.posterior_test(trial_key, truths, draws, given=given)
        found.append([result.pvalue, *(peer(rng, truths, draws, given) for peer in PEERS.values())])
        named += [[*result.fault_pvalues][k] == FAULTS[fault][1] for k in faults_found(result)[:1]]
    rejected = dict(zip(["swjax", *PEERS], np.mean(np.array(found) <= 0.05, axis=0), strict=True))
    return rejected | {"named first": float(np.mean(named or [0]))}


def largest() -> swjax.PosteriorResult:
    rng = np.random.default_rng(0)
    truths, given = rng.standard_normal((2, 10_000, 10), np.float32)
    draws = rng.standard_normal((10_000, 1000, 10), np.float32)
    return swjax.posterior_test(jax.random.key(0), truths, draws, given=given)


def cost(key: jax.Array) -> dict[str, float]:
    return first_call(largest)


def main(run: Run) -> None:
    shapes, trials = run.choose(([[200, 100, 5], [500, 3, 3]], 200), quick=([[20, 3, 2]], 1))
    figure = Figure(figsize=(5.5 * len(shapes), 4), layout="constrained")
    summary = {}
    for ax, shape in zip(figure.subplots(1, len(shapes), squeeze=False)[0], shapes, strict=True):
        table = pd.DataFrame(
            {
                f: run.cell(rates, fault=f, shape=shape, trials=trials * (1 + 4 * (f == "none")))
                for f in FAULTS
            }
        ).T
        title = "{} cases, {} draws, d = {}".format(*shape)
        summary[title] = table.round(3).to_dict("index")
        table.drop(columns="named first")[::-1].plot.barh(
            ax=ax, title=title, xlabel="rejected", width=0.8
        )
    if run.size != "quick":
        summary["10,000 cases of 1,000 draws in d = 10"] = run.cell(cost)
    run.finish(figure, summary)
