"""Examples, benchmarks and experiments. `python -m experiments` lists them."""
