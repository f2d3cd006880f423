"""Programs that are shaped for an accelerator give the CPU's results. Both run on this device."""

from functools import partial

import jax
import numpy as np
import pytest

import swjax
from swjax.core.platforms import for_platform, per_platform, sized
from swjax.core.radix import order_of, sorted_floats
from swjax.permutation import draws
from swjax.permutation.layout import first_appearance, lay_out
from tests.references import normal


def in_both_shapes(function, *arguments):
    found = []
    for on_cpu in True, False:
        with for_platform(on_cpu):
            found.append(jax.jit(lambda *own: function(*own))(*arguments))
    return found


def test_an_export_takes_the_shape_of_its_own_platform():
    function = jax.jit(per_platform(lambda x: x + sized(12345, 54321)))
    for platform, kept, dropped in ("cpu", "12345", "54321"), ("cuda", "54321", "12345"):
        text = function.trace(1).lower(lowering_platforms=(platform,)).as_text()
        assert kept in text and dropped not in text


@pytest.mark.parametrize("shape", [(3, 40), (80, 500), (9, 4096), (1, 70_001)])
def test_sorts_match_numpy(shape):
    values = np.float32(normal(*shape) * 10.0 ** normal(*shape, seed=1).round()) + 0.0
    values[:, ::3], values[:, 1:3] = values[:, ::3].round() + 0.0, [np.inf, -np.inf]
    for ordered, order in in_both_shapes(lambda a: (sorted_floats(a), order_of(a)), values):
        np.testing.assert_array_equal(ordered, np.sort(values))
        np.testing.assert_array_equal(order, np.argsort(values, stable=True))


@pytest.mark.parametrize("stratum_size", [2, 45, 700, 10**6])
@pytest.mark.parametrize("share", [0.002, 0.5])
def test_windows_and_chains_draw_what_a_pass_in_turn_does(key, monkeypatch, stratum_size, share):
    monkeypatch.setattr(draws, "_WINDOW_DRAWS", 2**16)
    rng, row = np.random.default_rng(0), np.arange(9600)
    mask, in_x = row < 9001, row < 9001 * share
    strata = first_appearance(rng.integers(1 + 9001 // stratum_size, size=len(row)), mask)
    layout, numbers = lay_out(in_x, mask, strata), np.arange(-2, 22, dtype=np.int32)
    (words, groups), others = in_both_shapes(_draw, key, layout, row % 7, numbers)
    np.testing.assert_array_equal(others[0], words)
    np.testing.assert_array_equal(others[1], groups)


def _draw(key, layout, groups, numbers):
    shuffled = draws.shuffle_groups(key, layout, groups, numbers)
    return draws.draw_splits(key, layout, numbers), shuffled


def levels(key, x, y):
    x, y = ({"level": (rows[:, 0] * 3).round().astype(str), "value": rows[:, 1]} for rows in (x, y))
    return swjax.feature_tests(key, x, y, num_permutations=999)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        swjax.sliced_wasserstein_interval,
        levels,
        partial(swjax.smooth_w1_bounds, sigma=1.0),
        partial(swjax.smooth_w1_interval, sigma=1.0, num_resamples=39),
    ],
    ids=["interval", "feature_tests", "bounds", "smooth interval"],
)
def test_whole_functions_agree(key, function):
    x, y = normal(600, 2), normal(550, 2, seed=1) + 0.2
    found = in_both_shapes(lambda key: function(key, x, y)[:3], key)
    jax.tree.map(partial(np.testing.assert_allclose, rtol=2e-3), *found)
