import jax
import numpy as np
import pytest

from swjax.core.powers import times_power_of_two

EXPONENTS = np.arange(-120, 245, dtype=np.int32)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_whole_powers_of_two_round_nothing(transform):
    values = np.ldexp(np.float32(1.2345678), np.where(EXPONENTS > 0, -120, 0))
    found = transform(times_power_of_two)(values, EXPONENTS)
    np.testing.assert_array_equal(found, np.ldexp(values, EXPONENTS))
    assert transform(times_power_of_two)(np.float32(3), -2.5) == pytest.approx(3 * 2**-2.5)
