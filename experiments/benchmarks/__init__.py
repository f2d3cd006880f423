"""The speed and memory of `sw_test`. Run these with nothing else running."""
