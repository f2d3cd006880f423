"""Fast, exact two-sample tests in JAX."""

import importlib
from types import ModuleType

from swjax import bounds
from swjax.checks.copying import CopyingResult, copying_test
from swjax.checks.posterior import PosteriorResult, posterior_test
from swjax.effects.interval import Interval
from swjax.effects.relative import CloserResult, closer
from swjax.effects.separation import separability
from swjax.effects.sliced import sliced_wasserstein_interval
from swjax.fitting.descent import FitResult, fit
from swjax.fitting.refits import fit_interval
from swjax.permutation.decision import TwoSampleResult
from swjax.permutation.design import Design
from swjax.permutation.draws import random_labels
from swjax.sequential import SequentialState, SequentialTest, sequential_test
from swjax.simulation.planning import SampleSizeResult, sample_size
from swjax.simulation.rates import RateResult, power, type_i_error
from swjax.smooth.bounds import SmoothBounds, smooth_w1_bounds
from swjax.smooth.confidence import smooth_w1_interval, smooth_w1_radius
from swjax.smooth.distance import smooth_w1
from swjax.smooth.homogeneity import SmoothTestResult, smooth_w1_test
from swjax.two_sample.adaptive import AdaptiveResult, adaptive_test
from swjax.two_sample.columnwise import FeatureResult, feature_tests
from swjax.two_sample.custom import permutation_test
from swjax.two_sample.groups import CompareResult, compare
from swjax.two_sample.mmd import mmd_test
from swjax.two_sample.projected import projected_wasserstein_test
from swjax.two_sample.sliced import sw_test
from swjax.wasserstein.directions import orthogonal_directions, project, uniform_directions
from swjax.wasserstein.distances import (
    sliced_wasserstein_cost,
    sliced_wasserstein_distance,
    wasserstein_1d_cost,
)
from swjax.wasserstein.statistics import permutation_statistics

__all__ = [
    "AdaptiveResult",
    "CloserResult",
    "CompareResult",
    "CopyingResult",
    "Design",
    "FeatureResult",
    "FitResult",
    "Interval",
    "PosteriorResult",
    "RateResult",
    "SampleSizeResult",
    "SequentialState",
    "SequentialTest",
    "SmoothBounds",
    "SmoothTestResult",
    "TwoSampleResult",
    "adaptive_test",
    "bounds",
    "closer",
    "compare",
    "copying_test",
    "feature_tests",
    "fit",
    "fit_interval",
    "mmd_test",
    "orthogonal_directions",
    "permutation_statistics",
    "permutation_test",
    "posterior_test",
    "power",
    "project",
    "projected_wasserstein_test",
    "random_labels",
    "sample_size",
    "separability",
    "sequential_test",
    "sliced_wasserstein_cost",
    "sliced_wasserstein_distance",
    "sliced_wasserstein_interval",
    "smooth_w1",
    "smooth_w1_bounds",
    "smooth_w1_interval",
    "smooth_w1_radius",
    "smooth_w1_test",
    "sw_test",
    "type_i_error",
    "uniform_directions",
    "wasserstein_1d_cost",
]


def __getattr__(name: str) -> ModuleType:
    # matplotlib is optional and slow to import, so `swjax.plot` loads on first use.
    if name == "plot":
        return importlib.import_module("swjax.plot")
    raise AttributeError(f"module 'swjax' has no attribute {name!r}")
