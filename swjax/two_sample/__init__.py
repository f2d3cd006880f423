"""Two-sample permutation tests, one file for each."""
