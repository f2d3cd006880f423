"""Intervals, separability and relative closeness."""
