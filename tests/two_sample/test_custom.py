import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import swjax
from tests.references import every_split, exact_pvalue, normal


def welch(rows, in_x):
    sides = [
        (rows[:, 0].mean(where=s), rows[:, 0].var(where=s, ddof=1) / s.sum()) for s in (in_x, ~in_x)
    ]
    return (sides[0][0] - sides[1][0]) / jnp.sqrt(sides[0][1] + sides[1][1])


def by_scipy(x, y, **options):
    def statistic(x, y, axis):
        return scipy.stats.ttest_ind(x, y, axis=axis, equal_var=False).statistic

    return scipy.stats.permutation_test((x, y), statistic, alternative="greater", **options)


@pytest.mark.parametrize("digits", [9, 0])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_every_split_matches_scipy(key, digits, offset):
    x, y = (normal(5) + 1).round(digits), normal(7, seed=1).round(digits)
    expected, result = by_scipy(x, y), swjax.permutation_test(key, x + offset, y + offset, welch)
    assert result.pvalue == pytest.approx(expected.pvalue, abs=0.003 * (offset > 0), rel=1e-6)
    np.testing.assert_allclose(
        np.sort(result.null_distribution), np.sort(expected.null_distribution), atol=1e-4
    )


def test_random_splits_match_scipy_within_their_error(key):
    x, y = normal(40) + 0.3, 2 * normal(70, seed=1)
    expected = by_scipy(x, y, n_resamples=20_000, rng=0)
    result = swjax.permutation_test(key, x, y, welch, num_permutations=20_000)
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-5)
    assert result.pvalue == pytest.approx(expected.pvalue, abs=0.015)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_the_statistic_sees_the_real_rows_shuffled_in_the_users_units(key, transform):
    def position_of_smallest(rows, in_x):
        assert rows.shape == (37, 1)
        return rows.min() + rows.argmin() / 100

    test = transform(lambda x, y: swjax.permutation_test(key, x, y, position_of_smallest))
    assert 5 < test(np.arange(5.0, 25), np.arange(25.0, 42)).statistic < 5.37


def test_a_statistic_may_close_over_a_tracer(key):
    def scaled(scale):
        return swjax.permutation_test(
            key, normal(9) + 9, normal(9), lambda *a: scale * welch(*a)
        ).pvalue

    np.testing.assert_allclose(jax.vmap(scaled)(np.array([1.0, -1.0])), [0.001, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("statistic", "cause"),
    [
        ("mean", "must be a function"),
        (lambda rows, in_x: rows[in_x].mean(), "traceable"),
        (lambda rows, in_x: in_x * 1.0, r"one number, not shape \(18,\)"),
        (lambda rows, in_x: jnp.log(welch(rows, in_x)), "gave NaN"),
    ],
)
def test_bad_statistics_are_refused(key, statistic, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.permutation_test(key, *normal(2, 9), statistic)


def test_a_traced_mask_needs_a_statistic_that_takes_it(key):
    def test(mask):
        return swjax.permutation_test(
            key, *normal(2, 9), welch, design=swjax.Design(where=(mask, mask))
        )

    with pytest.raises(ValueError, match=r"statistic\(rows, in_x, where\)"):
        jax.jit(test)(np.ones(9, bool))


def mean_gap(rows, in_x):
    return abs(rows[:, 0].mean(where=in_x) - rows[:, 0].mean(where=~in_x))


@pytest.mark.parametrize("level", [3, 36.6, 1013])
def test_decimal_readings_keep_their_ties(key, level):
    traced = jax.jit(lambda x, y: swjax.permutation_test(key, x, y, mean_gap).pvalue)
    for tenths in np.random.default_rng(0).integers(0, 5, (10, 2, 6)):
        expected = exact_pvalue(every_split(lambda a, b: abs(a.sum() - b.sum()), *tenths))
        x, y = level + tenths / 10
        assert swjax.permutation_test(key, x, y, mean_gap).pvalue == pytest.approx(expected)
        assert traced(x, y) == pytest.approx(expected) or (level > 100 and np.isnan(traced(x, y)))


def test_a_statistic_reads_its_globals_anew_in_each_call(key):
    x, y = normal(2, 6, 2)
    settings = {}

    def statistic(rows, in_x):
        return jnp.sum(rows[:, settings["column"]] * in_x * settings["scale"])

    for column, scale in (0, 1.0), (1, 1.0), (1, 2.0):
        settings.update(column=column, scale=np.full(12, scale))
        found = swjax.permutation_test(key, x, y, statistic).statistic
        assert found == pytest.approx(scale * x[:, column].sum(), rel=1e-5)


def along(weights):
    return jax.jit(lambda rows: rows @ weights)


def in_custom_jvp(function):
    wrapped = jax.custom_jvp(lambda rows: function(rows))
    wrapped.defjvp(lambda at, by: jax.jvp(function, at, by))
    return wrapped


@pytest.mark.parametrize(
    "nested",
    [
        lambda function, rows: function(rows),
        lambda function, rows: jax.lax.map(function, rows[None])[0],
        lambda function, rows: jax.lax.cond(rows.sum() > -1e9, function, lambda a: a[:, 0], rows),
        lambda function, rows: in_custom_jvp(function)(rows),
    ],
    ids=["jit", "scan", "cond", "custom_jvp"],
)
def test_an_array_that_changes_inside_an_inner_jit_gives_the_new_pvalue(key, nested):
    x, y, now = normal(4, 2) + np.array([5, 0]), normal(4, 2, seed=1), {}

    def gap(rows, in_x):
        values = nested(along(now["weights"]), rows)
        return abs(values.mean(where=in_x) - values.mean(where=~in_x))

    for column in 0, 1:
        now["weights"] = jnp.eye(2)[column]
        null = every_split(lambda a, b: abs(a.mean() - b.mean()), x[:, column], y[:, column])
        assert swjax.permutation_test(key, x, y, gap).pvalue == pytest.approx(exact_pvalue(null))
