"""The sequential test's level, and its stopping times beside other tests."""
