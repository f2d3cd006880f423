import itertools

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import swjax
from experiments.checks import posteriors
from swjax.checks.posterior.findings import faults_found
from tests.references import normal

VALUES = normal(60, 10, 2)
TRUTHS, DRAWS = VALUES[:, 0], VALUES[:, 1:]


def test_pvalues_are_uniform_over_the_choices_of_truths(key):
    """Of 6 cases with two values each, every one of the 64 choices is as likely under the null."""
    values, given, pvalues = normal(6, 2, 2).round(1), normal(6, 1, seed=1), []
    for picks in itertools.product((0, 1), repeat=6):
        truths, draws = (values[range(6), own] for own in (picks, 1 - np.array(picks)))
        pvalues.append(swjax.posterior_test(key, truths, draws[:, None], given=given).pvalue)
    np.testing.assert_allclose(np.sort(pvalues), np.arange(1, 65) / 64, atol=0.08)


@pytest.mark.parametrize("fault", [name for name in posteriors.FAULTS if name != "none"])
def test_each_fault_is_found_and_named(key, monkeypatch, fault):
    dose, name = posteriors.FAULTS[fault]
    monkeypatch.setitem(posteriors.FAULTS, fault, (2.5 * dose, name))
    truths, draws, given = posteriors.simulate(np.random.default_rng(1), fault, 256, 30, 3)
    result = swjax.posterior_test(key, truths, draws, given=given)
    assert [*result.fault_pvalues][faults_found(result)[0]] == name
    assert result.summary().startswith("The posteriors are wrong: p = 0.001")


def test_a_gross_fault_is_not_taken_for_others(key):
    flagged = []
    for seed in range(20):
        values, given = normal(60, 10, 2, seed=seed), normal(60, 2, seed=99)
        result = swjax.posterior_test(key, values[:, 0], 0.3 * values[:, 1:], given=given)
        assert result.summary().splitlines()[1].startswith("Too narrow")
        flagged += [result.fault_pvalues[own] <= 0.05 for own in ("bias", "correlation")]
    assert sum(flagged) <= 2


@pytest.mark.parametrize(("shift", "said"), [(3, "deviations too high"), (20, "lies over")])
def test_a_shared_bias_is_no_correlation_and_no_width(key, shift, said):
    summary = swjax.posterior_test(key, TRUTHS, DRAWS + shift).summary()
    assert summary.splitlines()[1].startswith("Biased") and said in summary
    assert "correlated" not in summary and "Too narrow" not in summary


def test_the_report_gives_the_true_bias_and_width(key):
    truths, draws = np.split(normal(4000, 10, 2), [1], axis=1)
    draws = draws * [1, 0.7] + [0.4, 0]
    result = swjax.posterior_test(key, pd.DataFrame(truths[:, 0], columns=["a", "$b"]), draws)
    frame = result.to_frame().set_index("parameter")
    np.testing.assert_allclose(frame[["bias", "width"]], [[0.4, 1], [0, 0.7]], atol=0.04)
    np.testing.assert_allclose(frame.bias_high - frame.bias_low, 4 * 1.1 / 4000**0.5, rtol=0.2)
    np.testing.assert_array_equal(result.ranks, (draws < truths).sum(axis=1))
    figure = swjax.plot.calibration(result)
    assert {text.get_text()[1:3] for text in figure.legends[0].get_texts()[:2]} == {"a ", "$b"}
    figure.canvas.draw()


def test_dicts_units_and_jit_change_nothing(key):
    expected = swjax.posterior_test(key, TRUTHS, 0.8 * DRAWS)
    truths = {"a": 1e9 + TRUTHS[:, 0], "b": 1e-9 * TRUTHS[:, 1]}
    draws = {"b": 0.8e-9 * DRAWS[..., 1], "a": 1e9 + 0.8 * DRAWS[..., 0]}
    named = swjax.posterior_test(key, truths, draws)
    assert named.parameter_names == ("a", "b")
    traced = jax.jit(swjax.posterior_test)
    for found in named, traced(key, TRUTHS, 0.8 * DRAWS):
        np.testing.assert_allclose(found.null_distribution, expected.null_distribution, atol=0.01)
        np.testing.assert_allclose(found.parameter_pvalues, expected.parameter_pvalues, atol=0.003)
    assert np.isnan(traced(key, TRUTHS * np.nan, DRAWS).pvalue)


def test_a_value_ties_however_it_is_stored(key):
    levels = np.random.default_rng(0).integers(3, size=(60, 10, 2)) / 10
    result = swjax.posterior_test(key, levels[:, 0], np.float32(levels[:, 1:]))
    expected = scipy.stats.rankdata(levels, axis=1)[:, 0] - 1
    np.testing.assert_array_equal(result.ranks, expected)


@pytest.mark.parametrize(
    ("truths", "draws", "options", "cause"),
    [
        (TRUTHS, DRAWS.swapaxes(0, 1), {}, "Swap its first two axes"),
        (TRUTHS, DRAWS[..., :1], {}, "same number of features"),
        (TRUTHS, DRAWS[:, :0], {}, "at least one draw"),
        (TRUTHS[:3], DRAWS[:3, :1], {}, "too few cases"),
        (TRUTHS, np.where(np.arange(60)[:, None, None] == 7, np.nan, DRAWS), {}, "in case 7"),
        (TRUTHS, DRAWS, {"given": TRUTHS[:5]}, "given must have a row for each"),
        ({"a": TRUTHS}, {"b": DRAWS}, {}, "different columns"),
        (np.ones((9, 200)), np.ones((9, 2, 200)), {}, "limit of 128"),
    ],
)
def test_refusals(key, truths, draws, options, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.posterior_test(key, truths, draws, **options)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 7])
def test_the_level_holds_on_skewed_and_tied_posteriors(key, size):
    rng, rejected = np.random.default_rng(size), 0
    for own in jax.random.split(key, 300):
        given = rng.lognormal(size=(40, 1, 1))
        values = rng.poisson(given * [1, 30], (40, size + 1, 2)) ** 2
        test = swjax.posterior_test(own, values[:, 0], values[:, 1:], given=given, stop_after=10)
        rejected += int(test.reject)
    assert rejected <= scipy.stats.binom.isf(0.001, 300, 0.05)


@pytest.mark.slow
def test_a_batch_gives_the_results_of_its_members(key):
    def pvalue(truths, draws):
        return swjax.posterior_test(key, truths, draws, given=draws[:, 0] ** 2).pvalue

    truths, draws = np.stack([TRUTHS, TRUTHS + 1]), np.stack([DRAWS, DRAWS])
    expected = [*map(pvalue, truths, draws)]
    np.testing.assert_allclose(jax.jit(jax.vmap(pvalue))(truths, draws), expected, atol=0.003)
