"""The permutation engine and its designs. Nothing here knows a statistic."""
