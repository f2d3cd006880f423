import math

import jax
import numpy as np
import pytest

from swjax import bounds


def theorem_5(n, count, radius, p, alpha, beta, rank):
    """The last display of the paper's section 11.2, term by term."""
    log_term = math.log(2 * math.e / (alpha * (beta / 2) ** (1 / rank)))
    return (
        math.sqrt(8 * (2 * radius) ** (2 * p) / (3 * n) * log_term)
        + (4 * radius) ** p * math.sqrt(2) / math.sqrt(n)
        + (2 * radius) ** p
        * (math.sqrt(math.log(8 / beta) / (2 * count)) + math.sqrt(math.log(8 / beta) / n))
    )


@pytest.mark.parametrize(("alpha", "permutations", "rank"), [(0.05, 200, 10), (0.29, 99, 29)])
def test_guaranteed_separation(alpha, permutations, rank):
    def bound(n, alpha):
        options = {"radius": 1.5, "p": 3, "beta": 0.1, "num_permutations": permutations}
        return bounds.guaranteed_separation(n, 70, alpha=alpha, **options)

    expected = theorem_5(500, 70, 1.5, 3, alpha, 0.1, rank)
    assert bound(500, alpha) == pytest.approx(expected, rel=1e-12)
    assert jax.jit(bound)(500, alpha) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("separation", [0.3, 1e-4])
def test_required_size_is_the_smallest_that_the_theorem_covers(separation):
    n, count = map(int, bounds.required_size(separation, radius=1))
    assert n == count
    assert (
        theorem_5(n, n, 1, 2, 0.05, 0.2, 50)
        <= separation
        < theorem_5(n - 1, n - 1, 1, 2, 0.05, 0.2, 50)
    )


def test_multinomial_bound_meets_the_condition_of_its_proof():
    small, large = bounds.multinomial_lower_bound([1, 400], num_categories=6)
    assert small == 0.5
    assert math.exp(8 * 400**2 * large**4 / 6) == pytest.approx(1 + 4 * 0.75**2)


def test_bounded_support_bound():
    # In 1-D at p = 2 the geometric factor is 1 / e, and alpha + beta = 1/4 gives log 2.
    found = bounds.bounded_support_lower_bound(np.array([100, 400]), diameter=3, dim=1)
    expected = 9 / math.sqrt(2 * math.e) / math.e * math.sqrt(math.log(2)) / np.array([10, 20])
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bounds.guaranteed_separation(0, 5, radius=1), "n must be"),
        (lambda: bounds.guaranteed_separation(5, 5, radius=1, alpha=1e-4), "at least 9999"),
        (lambda: bounds.required_size(-1, radius=1), "separation"),
        (lambda: bounds.multinomial_lower_bound(5, num_categories=1), "num_categories"),
        (lambda: bounds.bounded_support_lower_bound(5, diameter=1, dim=1, beta=0.5), "< 0.5"),
    ],
)
def test_arguments_outside_a_theorem_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
