from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.stats import binom, ttest_1samp

import swjax
from experiments.effects import fitting


def decaying(rate, num_steps):
    return {
        "optimizer": optax.adam(optax.cosine_decay_schedule(rate, num_steps)),
        "num_steps": num_steps,
    }


def gaussian(key, params, n):
    mean = params["mean"]
    return mean + jnp.exp(params["log_scale"]) * jax.random.normal(key, (n, len(mean)))


def smooth_loss(key, sample, data):
    return swjax.smooth_w1(sample, data, 1.0)


def sliced_loss(key, sample, data):
    directions = swjax.uniform_directions(key, 8, data.shape[1])
    return swjax.sliced_wasserstein_cost(sample, data, directions)


def mean_loss(key, sample, data):
    return jnp.sum((sample.mean(axis=0) - data.mean(axis=0)) ** 2)


@pytest.mark.parametrize("loss", [smooth_loss, sliced_loss])
def test_gaussian_comes_back_within_three_hundredths_of_a_deviation(key, loss):
    data = np.random.default_rng(0).normal([2, -1], 1.5, size=(500, 2))
    start = {"mean": np.zeros(2), "log_scale": 0}
    params, losses = swjax.fit(key, gaussian, start, data, loss, **decaying(0.05, 400))
    deviation = np.sqrt(data.var(axis=0).mean())
    np.testing.assert_allclose(params["mean"], data.mean(axis=0), atol=0.03 * deviation)
    assert np.exp(params["log_scale"]) == pytest.approx(deviation, rel=0.03)
    assert losses.shape == (400,) and losses[-20:].mean() < losses[0] / 10


@pytest.mark.slow
def test_two_modes_are_recovered(key):
    def mixture(key, modes, n):
        return modes[jnp.arange(n) % 2] + 0.5 * jax.random.normal(key, (n, 2))

    truth = np.array([[-2.0, 1.0], [2.0, 0.0]])
    data = np.tile(truth, (150, 1)) + 0.5 * np.random.default_rng(0).normal(size=(300, 2))
    start = np.array([[-0.1, 0], [0.1, 0]])
    modes, _ = swjax.fit(
        key, mixture, start, data, smooth_loss, num_samples=200, **decaying(0.1, 200)
    )
    np.testing.assert_allclose(modes, [data[::2].mean(axis=0), data[1::2].mean(axis=0)], atol=0.05)


def test_each_step_draws_a_fresh_sample_of_the_data_s_size(key):
    def noise(key, params, n):
        return jax.random.normal(key, (n,))

    _, losses = swjax.fit(
        key, noise, 0, [0] * 25, mean_loss, optimizer=optax.sgd(0.1), num_steps=2000
    )
    assert losses.mean() == pytest.approx(1 / 25, rel=0.1)


def test_an_optimiser_with_a_line_search(key):
    def constant(key, value, n):
        return jnp.full(n, value)

    value, _ = swjax.fit(key, constant, 0, [1, 5], mean_loss, optimizer=optax.lbfgs(), num_steps=3)
    assert value == pytest.approx(3, abs=1e-4)


@dataclass
class Shifted:
    scale: np.ndarray

    def __call__(self, key, mean, n):
        return mean + self.scale * jax.random.normal(key, (n, 1))


@dataclass
class WeightedLoss:
    weight: np.ndarray

    def __call__(self, key, sample, data):
        return self.weight.sum() * mean_loss(key, sample, data)


@pytest.mark.slow
def test_multisteps_and_dataclasses(key):
    data = np.random.default_rng(0).normal(3, 1, 100)
    optimizer = optax.MultiSteps(optax.sgd(optax.cosine_decay_schedule(0.3, 50)), 2)
    problem = key, Shifted(np.ones(1)), 0.0, data, WeightedLoss(np.ones(1))
    mean, _ = swjax.fit(*problem, optimizer=optimizer, num_steps=100)
    assert mean == pytest.approx(data.mean(), abs=0.05)
    _, low, high = swjax.fit_interval(*problem, optimizer=optimizer, num_steps=100)
    np.testing.assert_allclose([low, high], ttest_1samp(data, 0).confidence_interval(), atol=0.08)


def test_a_parameter_without_a_gradient_is_refused_by_name(key):
    def spending(key, params, n):
        rate, amount = params["rate"], params["amount"]
        return amount * jax.random.bernoulli(key, rate, (n,))

    def packed(key, params, n):
        return spending(key, {"amount": params[0], "rate": params[1]}, n)

    data, start = np.arange(100) < 20, {"amount": 1.0, "rate": 0.5, "unused": 0.0}
    settings = decaying(0.1, 20)
    for function in swjax.fit, swjax.fit_interval:
        with pytest.raises(ValueError, match=r"depends on params\['rate'\] but has no gradient"):
            function(key, spending, start, data, mean_loss, **settings)
    with pytest.raises(ValueError, match=r"params at \[\[1\]\] but has no gradient"):
        swjax.fit_interval(key, packed, np.array([1, 0.5]), data, mean_loss, **settings)
    traced = jax.jit(lambda rows: swjax.fit(key, spending, start, rows, mean_loss, **settings))
    assert np.isnan(traced(data).params["rate"])


def test_a_non_finite_loss_or_gradient_is_reported(key):
    def root(key, value, n):
        return jnp.full(n, jnp.sqrt(value))

    settings = {"optimizer": optax.sgd(1.0), "num_steps": 5}
    with pytest.raises(ValueError, match=r"loss turned non-finite \(nan\) at step 1"):
        swjax.fit(key, root, 0.25, [-1.0], mean_loss, **settings)
    with pytest.raises(ValueError, match="parameters turned NaN or infinite at step 0"):
        swjax.fit(key, root, 0.0, [-1.0], mean_loss, **settings)
    fits = jax.vmap(lambda data: swjax.fit(key, root, 0.25, data, mean_loss, **settings).params)
    np.testing.assert_array_equal(fits(np.array([[-1.0], [0.5]])), [np.nan, 0.25])


def test_bad_arguments(key):
    start, data = {"mean": np.zeros(2), "log_scale": 0.0}, np.ones((5, 3))
    with pytest.raises(ValueError, match="dimension 2, but the data's have 3"):
        swjax.fit(key, gaussian, start, data, mean_loss, **decaying(0.1, 1))
    with pytest.raises(ValueError, match="data has a missing"):
        swjax.fit(key, gaussian, start, data * np.nan, mean_loss, **decaying(0.1, 1))
    with pytest.raises(ValueError, match="optimizer must be"):
        swjax.fit(key, gaussian, start, data, mean_loss, optimizer=optax.adam, num_steps=1)


class TestInterval:
    DATA = np.random.default_rng(0).normal(2, 1.5, 200)

    def run(self, key, optimizer=fitting.OPTIMIZER, data=DATA, start=None, **options):
        start = start or {"location": 0.0, "scale": 1.0}
        return swjax.fit_interval(
            key,
            fitting.gaussian,
            start,
            data,
            fitting.LOSSES["sliced"],
            optimizer=optimizer,
            num_steps=100,
            **options,
        )

    @pytest.mark.slow
    def test_the_margins_are_near_those_of_the_normal_model(self, key):
        estimate, low, high = self.run(key)
        error = 1.96 * self.DATA.std() / 200**0.5
        assert estimate["location"] == pytest.approx(self.DATA.mean(), abs=0.1)
        assert high["location"] - low["location"] == pytest.approx(2 * error, rel=0.25)
        assert high["scale"] - low["scale"] == pytest.approx(2**0.5 * error, rel=0.3)

    @pytest.mark.slow
    def test_an_unfinished_fit_is_refused_or_nan(self, key):
        slow = optax.adam(0.002)
        with pytest.raises(ValueError, match="had not converged"):
            self.run(key, slow, num_resamples=19)
        traced = jax.jit(lambda data: self.run(key, slow, data, num_resamples=19))(self.DATA)
        assert np.isnan(jax.tree.leaves(traced)).all()

    def test_data_beyond_the_optimisers_reach_or_the_floats_digits_are_refused(self, key):
        def from_the_answer(data):
            start = {"location": data.mean(), "scale": data.std()}
            return self.run(key, data=data, start=start)

        with pytest.raises(ValueError, match="had not converged"):
            from_the_answer(1000 * self.DATA)
        with pytest.raises(ValueError, match="Subtract the offset"):
            from_the_answer(self.DATA + 1e7)

    @pytest.mark.slow
    def test_a_parameter_that_the_model_ignores_is_unbounded(self, key):
        start = {"location": 1.0, "scale": 1.0, "unused": 0.0}
        _, low, high = self.run(key, start=start, num_resamples=19)
        assert (low["unused"], high["unused"]) == (-np.inf, np.inf)
        assert low["location"] < 2 < high["location"] < 2.5

    @pytest.mark.slow
    @pytest.mark.parametrize("case", ["lognormal", "Gaussian for lognormal data"])
    def test_skewed_data_are_covered_by_a_right_model_and_a_wrong_one(self, key, case):
        rates = fitting.coverage(key, case, "cost", 200, trials=40, resamples=19)
        # A coverage of 90%, the least that is promised, falls below this in one run of twenty.
        fewest = binom.ppf(0.05, 40, 0.9) / 40
        assert min(rates["location"], rates["scale"]) >= fewest and rates["refused"] <= 0.1

    def test_few_rows_and_designs_are_refused(self, key):
        with pytest.raises(ValueError, match="too few rows"):
            self.run(key, data=self.DATA[:10])
        with pytest.raises(ValueError, match="takes no design"):
            self.run(key, design=swjax.Design(serial=True))


def test_a_generator_that_reads_a_changed_global_is_compiled_again(key):
    offset = [0.0]

    def generator(key, mean, n):
        return mean + offset[0] + jax.random.normal(key, (n,))

    def gap(key, sample, data):
        return (sample.mean() - data.mean()) ** 2

    options = {"optimizer": optax.sgd(0.25), "num_steps": 30, "num_samples": 4000}
    for offset[0] in (0.0, 2.0):
        found = swjax.fit(key, generator, 0.0, np.arange(7.0), gap, **options).params
        assert found == pytest.approx(3 - offset[0], abs=0.05)
