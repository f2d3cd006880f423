"""Experiments on posteriors, weighted rows and copying."""
