"""The smooth 1-Wasserstein distance W1σ, and inference with it.

W1σ(P, Q) is a norm of P - Q. The solvers therefore take signed weights over the pooled rows,
and a permutation or a resample is just another vector of weights.
"""
