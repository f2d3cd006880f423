import jax
import numpy as np
import pytest
from scipy.stats import binom, norm

from experiments.smooth.coverage import HARD_CASES, coverage_and_width, hard_coverage
from experiments.smooth.references import by_quadrature
from swjax import smooth_w1_interval, smooth_w1_radius

TRIALS = 100
FEWEST_COVERED = binom.ppf(0.001, TRIALS, 0.95)


def test_radius_is_the_quantile_of_the_distance_to_the_population(key, rng):
    # On {0, 1} the distance is the error of the mean, whose quantile is known.
    samples = rng.random((TRIALS, 200)) < 0.5
    keys = jax.random.split(key, TRIALS)
    radii = np.array([smooth_w1_radius(k, x, 1.0) for k, x in zip(keys, samples, strict=True)])
    assert radii.mean() == pytest.approx(norm.ppf(0.975) * 0.5 / np.sqrt(200), rel=0.04)
    assert np.sum(np.abs(samples.mean(axis=1) - 0.5) <= radii) >= FEWEST_COVERED


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 0.1])
def test_norm_interval_covers_a_shift(key, rng, shift):
    keys, samples = jax.random.split(key, TRIALS), rng.normal(size=(TRIALS, 2, 200))
    estimate, low, high = np.transpose(
        [
            smooth_w1_interval(k, x, y + shift, 1.0, num_resamples=39)
            for k, (x, y) in zip(keys, samples, strict=True)
        ]
    )
    assert np.sum((low <= shift) & (shift <= high)) >= FEWEST_COVERED
    assert (low >= 0).all()
    # The difference of the means alone would need 1.96 * sqrt(2 / 200).
    assert 0.19 < np.mean(high - estimate) < 0.23


@pytest.mark.slow
@pytest.mark.parametrize("case", HARD_CASES)
def test_rare_events_and_heavy_tails_are_covered(key, case):
    trials = 200 if "tenth" in case else 100
    rates = hard_coverage(key, [case], trials, resamples=39)[case]
    assert rates["coverage"] >= 0.92 and rates["refused"] < 0.55


@pytest.mark.slow
def test_one_event_leaves_room_for_more(key):
    # Clopper and Pearson's one-sided 95% limit for 1 event in 200 is 2.3%.
    once, never = np.arange(200) == 0, np.zeros(200)
    assert 0.015 < smooth_w1_radius(key, once, 1.0) < 0.03
    _, low, high = smooth_w1_interval(key, once, never, 1.0)
    assert low == 0 and 0.02 < high < 0.04
    _, low, _ = smooth_w1_interval(key, never, never + 1, 1.0)
    assert 0.95 < low < 0.99


def test_equal_rows_are_refused(key):
    never = np.zeros(200)
    with pytest.raises(ValueError, match=r"rows are equal.*binomial"):
        smooth_w1_radius(key, never, 1.0)
    with pytest.raises(ValueError, match=r"rows are equal.*binomial"):
        smooth_w1_interval(key, never, never, 1.0)


@pytest.mark.slow
def test_plain_and_traced_radii_agree_for_rbg_keys(rng):
    keys = jax.random.split(jax.random.key(0, impl="rbg"), 2)
    samples = np.stack([rng.normal(size=200), np.zeros(200)])
    radii = jax.vmap(lambda key, x: smooth_w1_radius(key, x, 1.0, resolution=32))(keys, samples)
    assert radii[0] == pytest.approx(float(smooth_w1_radius(keys[0], samples[0], 1.0)), rel=1e-3)
    assert np.isnan(radii[1])


@pytest.mark.slow
def test_subsampling_with_unequal_sizes_under_vmap(key, rng):
    x, y = rng.normal(size=(201, 300)), rng.normal(size=(201, 500)) + 2
    confidence = np.r_[0.9999, np.full(200, 0.95)]
    estimate, low, high = jax.vmap(
        lambda k, x, y, level: smooth_w1_interval(
            k, x, y, 1.0, method="subsampling", confidence=level, num_resamples=79, resolution=32
        )
    )(jax.random.split(key, 201), x, y, confidence)
    assert estimate[1] == pytest.approx(by_quadrature(x[1], y[1], 1.0), rel=5e-4)
    assert np.isnan([low[0], high[0]]).all()  # too few resamples for that confidence
    # Far apart, the distance is the difference of the means.
    width = 2 * 1.96 * np.sqrt(1 / 300 + 1 / 500)
    assert np.mean((high - low)[1:]) == pytest.approx(width, rel=0.1)
    assert np.sum((low <= 2) & (high >= 2)) >= binom.ppf(0.01, 200, 0.95)


@pytest.mark.slow
def test_subsampling_covers_near_equal_laws(key):
    found = coverage_and_width(key, "subsampling", 1, [0, 0.1, 0.5], trials=150, resamples=39)
    assert min(coverage for coverage, _ in found) >= 0.9


def test_refusals(key, rng):
    x, y = rng.normal(size=(2, 200, 10))
    with pytest.raises(ValueError, match=r"dimension is too high.*smooth_w1_bounds"):
        smooth_w1_interval(key, x, y, 1.0)
    with pytest.raises(ValueError, match=r"spread out.*smooth_w1_bounds"):
        smooth_w1_interval(key, x[:, :2], y[:, :2], 1e-4)
    with pytest.raises(ValueError, match="x has 1 rows"):
        smooth_w1_radius(key, [3.0], 1.0)
    with pytest.raises(ValueError, match="num_resamples of at least 999"):
        smooth_w1_radius(key, x, 1.0, confidence=0.999)
    with pytest.raises(ValueError, match="confidence must be"):
        smooth_w1_interval(key, x, y, 1.0, confidence=95)
    with pytest.raises(ValueError, match="method must be one of"):
        smooth_w1_interval(key, x, y, 1.0, method="percentile")
