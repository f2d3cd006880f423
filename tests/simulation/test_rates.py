from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import swjax
from swjax.simulation import trials
from tests.references import compilations


def shifted(key, n, shift=0.5):
    x, y = jax.random.normal(key, (2, n))
    return x, y + shift


def z_test(key, x, y):
    pvalue = jax.scipy.stats.norm.sf((y.mean() - x.mean()) * (len(x) / 2) ** 0.5)
    return SimpleNamespace(pvalue=pvalue, reject=pvalue <= 0.05)


def z_power(n, shift=0.5):
    return scipy.stats.norm.sf(scipy.stats.norm.isf(0.05) - shift * np.sqrt(n / 2))


def test_power_matches_the_closed_form(key):
    result = swjax.power(key, shifted, z_test, 32, num_trials=4000)
    assert result.rate == pytest.approx(z_power(32), abs=0.025)
    assert result.rate == pytest.approx(np.mean(result.pvalues <= 0.05))


@pytest.mark.parametrize("shift", [-9, 0.5, 9])
def test_the_interval_is_wilsons(key, shift):
    result = swjax.power(key, partial(shifted, shift=shift), z_test, 32, num_trials=41)
    expected = scipy.stats.binomtest(round(41 * float(result.rate)), 41).proportion_ci(
        method="wilson"
    )
    np.testing.assert_allclose([result.low, result.high], expected, atol=1e-6)
    assert 0 <= result.low <= result.rate <= result.high <= 1


def test_null_pvalues_are_uniform(key):
    result = swjax.type_i_error(key, lambda key, n: jax.random.normal(key, (n,)), z_test, 32)
    assert scipy.stats.kstest(result.pvalues, "uniform").pvalue > 1e-3


def test_batches_and_more_trials_leave_each_trial_alone(key):
    test = partial(swjax.sw_test, p=1, num_permutations=99)
    short = swjax.power(key, shifted, test, 12, num_trials=7, batch_size=1)
    long = swjax.power(key, shifted, test, 12, num_trials=23, batch_size=5)
    np.testing.assert_array_equal(short.pvalues, long.pvalues[:7])
    assert len(set(long.pvalues.tolist())) > 10


def test_trials_are_compiled_once_until_a_global_changes(key, caplog):
    settings = {"shift": 0.0, "flip": np.float32([0])}

    def sample(key, n):
        return shifted(key, n, settings["shift"])

    def test(key, x, y):
        return z_test(key, x, y - settings["flip"])

    def rate(seed):
        return swjax.power(jax.random.key(seed), sample, test, 32, num_trials=700).rate

    assert rate(0) == pytest.approx(0.05, abs=0.03)
    with jax.log_compiles():
        assert float(rate(1)) != float(rate(2))
    assert "Compiling" not in caplog.text
    settings["shift"] = 0.5
    assert rate(0) == pytest.approx(z_power(32), abs=0.06)
    settings["flip"] = np.float32([0.5])
    assert rate(0) == pytest.approx(0.05, abs=0.03)


def test_a_large_trial_gets_a_small_batch(key):
    def batch(n):
        needs = trials._record(key, trials.Trial(shifted, z_test, n, None))[1]
        return trials._size_batch(n, needs, None, None, 1000)

    assert batch(3 * 10**7) == 1 < batch(10)


def test_jit_and_vmap_over_the_effect(key):
    def power_at(shift):
        return swjax.power(key, partial(shifted, shift=shift), z_test, 32, num_trials=2000).rate

    shifts = np.array([0.2, 0.5])
    np.testing.assert_allclose(jax.vmap(power_at)(shifts), z_power(32, shifts), atol=0.035)
    assert jax.jit(power_at)(0.5) == pytest.approx(z_power(32), abs=0.035)


def test_a_nan_pvalue_names_its_trial(key):
    def fails_when_small(key, x, y):
        pvalue = z_test(key, x, y).pvalue
        return jnp.where(pvalue < 0.01, jnp.nan, pvalue)

    first = int(np.argmax(swjax.power(key, shifted, z_test, 8, num_trials=99).pvalues < 0.01))
    run = partial(swjax.power, sample=shifted, test=fails_when_small, n=8, batch_size=4, alpha=0.05)
    with pytest.raises(ValueError, match=f"trial {first} is NaN"):
        run(key)
    assert np.isnan(jax.jit(run)(key)[:3]).all()


def test_too_few_permutations_for_alpha_is_an_error_but_a_tiny_sample_is_not(key):
    test, sample = partial(swjax.mmd_test, kernel="linear"), partial(shifted, shift=10)
    with pytest.raises(ValueError, match=r"never reject.*at least 1999"):
        swjax.power(key, sample, test, 20, num_trials=2, alpha=0.0005)
    assert swjax.power(key, sample, test, 3, num_trials=2, alpha=0.01).rate == 0


def test_other_generators_give_the_same_power():
    key = jax.random.key(0, impl="rbg")
    assert swjax.power(key, shifted, z_test, 32).rate == pytest.approx(z_power(32), abs=0.05)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"num_trials": 0}, "num_trials"),
        ({"batch_size": 0}, "batch_size"),
        ({"test": "sw"}, "test must be a function"),
        ({"mesh": 4}, "mesh"),
        ({"sample": lambda key, n: jnp.zeros((2, n))}, "pair"),
        ({"sample": lambda key, n: (np.zeros(n), np.ones(n))}, "ignores its key"),
        ({"test": lambda key, x, y: 0.5}, "pass alpha"),
        ({"test": lambda key, x, y: scipy.stats.ks_2samp(np.asarray(x), y)}, "pure_callback"),
    ],
)
def test_refusals(key, change, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.power(key, **{"sample": shifted, "test": z_test, "n": 8, **change})


def test_samplers_that_compare_equal_are_kept_apart(key):
    class Up(NamedTuple):
        size: float

        def __call__(self, key, n):
            return shifted(key, n, self.size)

    class Down(Up):
        def __call__(self, key, n):
            return shifted(key, n, -self.size)

    assert [swjax.power(key, kind(9), z_test, 8, num_trials=5).rate for kind in (Up, Down)] == [
        1,
        0,
    ]


def test_a_short_run_of_a_built_in_test_shares_its_code_between_sizes(key):
    def sample(key, n):
        return tuple(jax.random.normal(key, (2, n, 2)))

    test = partial(swjax.mmd_test, num_permutations=99)
    swjax.power(key, sample, test, 20, num_trials=8)
    with compilations() as compiled:
        eager = swjax.power(key, sample, test, 22, num_trials=8)
    assert len(compiled) == 1  # the sampler
    whole = swjax.power(key, sample, test, 22, num_trials=8, batch_size=4)
    np.testing.assert_array_equal(eager.pvalues, whole.pvalues)
