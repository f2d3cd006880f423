import jax
import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def to_200():
    """Repeat rows up to 200: the same empirical measure, in a shape that is already compiled."""
    return lambda rows: np.repeat(np.asarray(rows, float), 200 // len(rows), axis=0)


@pytest.fixture
def compilations():
    """A list that grows by one with each compilation."""
    events = []

    def record(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield events
    jax.monitoring.unregister_event_duration_listener(record)
