"""The level, power and cost of the tests on rows that depend on each other."""
