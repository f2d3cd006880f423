import os

import hypothesis
import jax
import matplotlib.pyplot as plt
import pytest

# Compilation is most of the suite's time, and this halves it. The kernel's tests turn it back up.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# Otherwise the first worker takes most of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# It needs four devices, so tests/core/test_sharding.py runs it in a process of its own.
collect_ignore = ["core/sharding_worker.py"]
plt.switch_backend("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
