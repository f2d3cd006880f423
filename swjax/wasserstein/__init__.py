"""Exact Wasserstein costs on slices: for one pair of samples, and under many splits at once."""
