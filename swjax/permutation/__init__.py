"""Labels, the sort-once kernels, and the step from statistics to a decision."""
