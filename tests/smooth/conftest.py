import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def to_200():
    """Repeat rows up to 200: the same empirical measure, in a shape that is already compiled."""
    return lambda rows: np.repeat(np.asarray(rows, float), 200 // len(rows), axis=0)
