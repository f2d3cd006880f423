"""Fit a generator to data, and say how uncertain its parameters are."""
