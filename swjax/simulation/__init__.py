"""Power, level and sample size by simulation, for any sampler and any test."""
