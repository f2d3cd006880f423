"""Several groups, and tests of each column."""
