"""The arithmetic of the e-values, against enumeration and quadrature."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.stats

from swjax.sequential import evidence
from swjax.sequential.evidence import Grouping, Moments, Total
from swjax.sequential.history import History
from tests.references import normal

BETS = list(zip(evidence._PRECISIONS.tolist(), evidence._CHANCES.tolist(), strict=True))


@jax.jit
def sums_of(rows, in_x):
    """For (2, N) values, as two slices and as one vector."""
    members = jnp.stack([in_x, ~in_x])
    grouping = Grouping.of(members.sum(axis=1), rows.dtype)
    return Moments.of(rows, rows[None], rows, members, grouping).as_sums(grouping)


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_s_and_v_are_means_over_all_groupings(n):
    rows = np.exp(normal(2, 7))
    fewer, more = sorted((rows[:, :n].T, rows[:, n:].T), key=len)
    gaps, variances = [], []
    for first, second in itertools.product(*map(itertools.permutations, (fewer, more))):
        groups = [
            np.vstack(own) for own in zip(first, np.array_split(second, len(first)), strict=True)
        ]
        distances = np.array([group[0] - group.mean(axis=0) for group in groups])
        gaps.append(distances.sum(axis=0) * (-1 if n < 4 else 1))
        within = sum(np.cov(group.T, bias=True) for group in groups)
        variances.append((distances.T @ distances + 2 * within) / 3)
    found, variance = sums_of(rows, np.arange(7) < n), np.mean(variances, axis=0)
    np.testing.assert_allclose([found.gaps, found.vectors[0]], [np.mean(gaps, 0)] * 2, atol=1e-5)
    np.testing.assert_allclose(found.matrices[0], variance, atol=2e-3)
    np.testing.assert_allclose(found.variances, np.diag(variance), atol=2e-3)


@pytest.mark.parametrize("n", [1, 2, 4, 5, 9])
@pytest.mark.parametrize("rows", [np.eye(10)[:2], np.exp(3 * normal(2, 10)), normal(2, 10).round()])
def test_every_bet_is_fair_over_the_splits_of_any_batch(rows, n):
    splits = np.array([np.isin(range(10), own) for own in itertools.combinations(range(10), n)])
    sums = jax.device_get([sums_of(rows, split) for split in splits])
    bets = np.outer([-1, 1], np.geomspace(1e-2, 30, 20)).reshape(-1, 1, 1) / rows.std(axis=1)
    gaps, variances = (np.array([own[k] for own in sums], float) for k in (1, 2))
    assert np.exp(bets * gaps - bets**2 * variances / 2).mean(axis=1).max() <= 1 + 1e-6


@pytest.mark.parametrize(("gap", "variance"), [(0, 0), (0, 50), (-9, 6), (400, 1e4)])
def test_a_slices_evalue_is_the_mean_over_bets(gap, variance):
    def integrand(t):
        density = sum(c * scipy.stats.norm.pdf(t, scale=p**-0.5) for p, c in BETS)
        return density * np.exp(t * gap - t**2 * variance / 2)

    points = [-1, -0.1, -0.01, 0, 0.01, 0.04, 0.1, 1]
    expected = scipy.integrate.quad(integrand, -8, 8, points=points, limit=200)[0]
    found = evidence.evidence_of_slices(np.float32([gap]), np.float32([variance]))
    assert found[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("correlation", [0, 0.3, 1])
def test_a_vectors_evalue_is_at_most_the_mean_over_bets(correlation):
    gaps, scales = np.array([20.0, -5, 12]), np.sqrt([40, 10, 25])
    matrix = np.outer(scales, scales) * np.where(np.eye(3), 1, correlation)
    exact = sum(
        chance
        * np.exp(gaps @ np.linalg.solve(matrix + precision * np.eye(3), gaps) / 2)
        / np.sqrt(np.linalg.det(np.eye(3) + matrix / precision))
        for precision, chance in BETS
    )
    found = evidence.evidence_of_vectors(np.float32([gaps]), np.float32([matrix]))[0]
    assert found <= exact * 1.001
    assert correlation or found == pytest.approx(exact, rel=1e-3)


def test_a_total_goes_on_growing_where_float32_would_stop():
    start = Total(jnp.float32(2**25), jnp.float32(0))
    total = jax.lax.fori_loop(0, 4000, lambda _, total: total.plus(jnp.float32(0.25)), start)
    assert total.sums == 2**25 + 1000


def test_the_history_keeps_early_looks_and_the_peaks_of_later_ones():
    looks = np.r_[1:5000, 2**31 - 1].astype(np.int32)
    evalues = np.where(looks == 3001, 30, 1 / looks).astype(np.float32)

    def step(history, look):
        return history.with_look(jnp.full(3, look[0]), look[1], look[0] >= 3001), None

    history = jax.lax.scan(step, History.empty(np.float32), (looks, evalues))[0]
    kept = np.asarray(history.counts[:, 0])
    kept = kept[kept > 0]
    assert kept[:64].tolist() == list(range(1, 65))
    assert {3001, 2**31 - 1} <= set(kept.tolist())
    assert (np.diff(kept[63:-1]) < kept[63:-2] / 16).all()
    assert history.first_rejection.tolist() == [3001] * 3
