import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

from swjax.core import compilation
from tests.references import compilations


@pytest.fixture
def small_store(monkeypatch):
    """Room for a handful of small programs."""
    monkeypatch.setattr(compilation, "programs", compilation.Store(1500))


_total = compilation.compiled()(lambda values: values.sum())


def total(width):
    assert _total(np.ones(width)) == width


def test_new_shapes_free_old_executables(small_store):
    def live_after(widths):
        for width in widths:
            total(width)
        return len(jax.extend.backend.get_backend().live_executables())

    assert live_after(range(1, 11)) >= live_after(range(11, 41))


def test_code_in_use_stays_and_so_does_the_users_own(small_store):
    own = jax.jit(lambda a: jnp.sin(a))
    own(1.0), total(1)
    with compilations() as compiled:
        for width in range(2, 22):
            total(width), total(1)
        own(1.0)
        assert len(compiled) == 20
        total(2)
        assert len(compiled) == 21
