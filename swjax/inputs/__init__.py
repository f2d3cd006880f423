"""The one gate for inputs: check, align, pool, centre and scale."""

from swjax.inputs.arguments import (
    check_choice,
    check_count,
    check_exponent,
    check_fixed_probability,
    check_key,
    check_level,
    check_positive,
    check_probability,
)
from swjax.inputs.containers import Data, column_names, default_float, is_traced, read_array
from swjax.inputs.pool import Pool, pool_samples, read_pooled_rows, read_sample, times_power_of_two

__all__ = [
    "Data",
    "Pool",
    "check_choice",
    "check_count",
    "check_exponent",
    "check_fixed_probability",
    "check_key",
    "check_level",
    "check_positive",
    "check_probability",
    "column_names",
    "default_float",
    "is_traced",
    "pool_samples",
    "read_array",
    "read_pooled_rows",
    "read_sample",
    "times_power_of_two",
]
