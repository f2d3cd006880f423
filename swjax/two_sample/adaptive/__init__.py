"""The adaptive sliced test: many label-free views, one set of permutations, one p-value."""

from swjax.two_sample.adaptive.algorithm import AdaptiveResult, adaptive_test

__all__ = ["AdaptiveResult", "adaptive_test"]
