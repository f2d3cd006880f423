"""Checks of what a model gives: its posteriors, and whether its samples copy."""
