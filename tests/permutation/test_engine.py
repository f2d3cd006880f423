"""The loop over splits, whatever the statistic."""

import io
import signal
from functools import partial

import jax
import numpy as np
import pytest

import swjax
from swjax.core import driver, progress
from swjax.permutation import engine
from tests.references import assert_level, normal

X, Y = normal(20, 3), normal(23, 3, seed=1) + 0.3
means = partial(swjax.mmd_test, kernel="linear")


def test_more_permutations_extend_fewer_across_batches(key):
    short, long = (means(key, X, Y, num_permutations=count) for count in (99, 2999))
    np.testing.assert_allclose(long.null_distribution[:99], short.null_distribution, rtol=1e-5)
    traced = jax.jit(partial(means, num_permutations=2999))(key, X, Y)
    np.testing.assert_allclose(
        traced.null_distribution, long.null_distribution, rtol=1e-4, atol=1e-7
    )
    assert traced.pvalue == long.pvalue


def test_a_million_permutations_stop_after_one_batch_under_the_null(key, monkeypatch):
    calls, evaluate = [], engine._evaluate_now
    monkeypatch.setattr(
        engine, "_evaluate_now", lambda *a, **k: calls.append(a) or evaluate(*a, **k)
    )
    result = means(key, X, Y - 0.3, num_permutations=10**6, stop_after=10)
    assert len(calls) == 1
    assert result.null_distribution.shape == (10**6,)
    assert result.pvalue == pytest.approx(10 / np.isfinite(result.null_distribution).sum())


def test_stopping_reaches_small_pvalues(key):
    result = means(key, X, Y + 3, num_permutations=10**5 - 1, stop_after=10)
    assert result.pvalue == pytest.approx(1e-5)


def test_stopped_pvalues_are_valid_at_every_level(key):
    test = jax.jit(jax.vmap(partial(means, num_permutations=299, stop_after=3)))
    pvalues = test(jax.random.split(key, 4000), *normal(2, 4000, 12)).pvalue
    for alpha in 0.01, 0.05, 0.3:
        assert_level(pvalues <= alpha, alpha, exact=True)


def test_a_short_list_of_splits_is_never_cut_off(key):
    assert means(key, [1, 2, 3, 9], [4, 5, 6, 7], stop_after=1).null_distribution.shape == (70,)


@pytest.mark.slow
@pytest.mark.parametrize(
    "test",
    [swjax.sw_test, swjax.adaptive_test],
    ids=["sw", "adaptive"],
)
def test_a_long_batch_runs_in_pieces_with_the_same_result(key, monkeypatch, test):
    """The pauses follow the clock, so they must not change one bit."""
    x, y = normal(600, 260), normal(500, 260, seed=1)  # two chunks of rows, two blocks of columns
    calls, add, found = [], engine._add, []
    monkeypatch.setattr(engine, "_add", lambda *a, **k: calls[-1].append(a) or add(*a, **k))
    for seconds in np.inf, 0:
        calls.append([])
        monkeypatch.setattr(driver, "_CALL_SECONDS", seconds)
        found.append(test(key, x, y, num_permutations=19).null_distribution)
    assert len(calls[0]) < len(calls[1])
    np.testing.assert_array_equal(*found)


def test_ctrl_c_ends_a_long_call_between_batches(key, monkeypatch):
    calls, evaluate = [], engine._evaluate_now

    def interrupted(*arguments, **settings):
        calls.append(arguments)
        signal.raise_signal(signal.SIGINT)
        return evaluate(*arguments, **settings)

    monkeypatch.setattr(engine, "_evaluate_now", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        means(key, X, Y, num_permutations=10**7)
    signal.signal(signal.SIGINT, previous)
    assert [len(numbers) for *_, numbers in calls] == [1024]


@pytest.mark.parametrize("terminal", [True, False])
def test_the_progress_bar_shows_only_on_a_terminal(key, monkeypatch, terminal):
    stream, real = io.StringIO(), progress.tqdm
    stream.isatty = lambda: terminal
    shown = {"mininterval": 0, "file": stream}
    monkeypatch.setattr(progress, "_SECONDS_UNSEEN", 0)
    monkeypatch.setattr(progress, "tqdm", lambda **options: real(**options | shown))
    means(key, X, Y, num_permutations=2999)
    swjax.power(
        key,
        lambda key, n: tuple(jax.random.normal(key, (2, n))),
        lambda key, x, y: x[0],
        2,
        alpha=0.5,
        num_trials=700,
    )
    assert ("2000/3000" in stream.getvalue()) == ("256/700" in stream.getvalue()) == terminal


@pytest.mark.parametrize("test", [swjax.sw_test, swjax.feature_tests])
def test_settings_are_checked_before_an_iterator_is_used_up(key, test):
    batches_of_x = iter([np.ones((5, 2))])
    with pytest.raises(ValueError, match="num_permutations"):
        test(key, batches_of_x, np.ones((5, 2)), num_permutations=0)
    assert len(list(batches_of_x)) == 1
