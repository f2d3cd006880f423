"""The power, level and speed of `adaptive_test` beside other tests."""
