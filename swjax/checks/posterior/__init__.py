"""The test of posteriors against the truths that they should cover."""

from swjax.checks.posterior.algorithm import PosteriorResult, posterior_test

__all__ = ["PosteriorResult", "posterior_test"]
