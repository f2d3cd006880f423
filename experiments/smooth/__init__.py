"""Experiments on the smooth 1-Wasserstein distance."""
