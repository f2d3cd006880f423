"""What every method stands on: arrays, random numbers, compilation, the driver and the edge."""
