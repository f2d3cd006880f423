"""Fast, exact two-sample tests in JAX."""

from swjax.directions import orthogonal_directions, project, uniform_directions
from swjax.distances import (
    sliced_wasserstein_cost,
    sliced_wasserstein_distance,
    wasserstein_1d_cost,
)
from swjax.permutation.decision import TwoSampleResult
from swjax.permutation.labels import random_labels

__all__ = [
    "TwoSampleResult",
    "orthogonal_directions",
    "project",
    "random_labels",
    "sliced_wasserstein_cost",
    "sliced_wasserstein_distance",
    "uniform_directions",
    "wasserstein_1d_cost",
]
