import jax
import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield
