"""The one gate for inputs: read, check, align, pool, scale and pad."""

from swjax.inputs.arguments import (
    MOST_VALUES,
    check_choice,
    check_count,
    check_exponent,
    check_fixed_probability,
    check_function,
    check_key,
    check_level,
    check_positive,
    check_probability,
    check_size,
)
from swjax.inputs.containers import (
    Data,
    collect,
    column_names,
    print_entries,
    read_array,
    read_column,
    read_columns,
    read_entries,
)
from swjax.inputs.encoding.features import Features
from swjax.inputs.encoding.requests import Kinds
from swjax.inputs.encoding.tables import read_numbers, read_tables
from swjax.inputs.encoding.units import in_coarsest_unit
from swjax.inputs.indexes import require_same_order
from swjax.inputs.pair import Pair, pair_samples
from swjax.inputs.pool import (
    Pool,
    capacity_for,
    in_chunks_of_rows,
    pad_columns,
    pad_rows,
    pool_pair,
    size_class,
    width_class,
)
from swjax.inputs.samples import Sample, read_sample, read_samples, read_weights, require_finite

__all__ = [
    "MOST_VALUES",
    "Data",
    "Features",
    "Kinds",
    "Pair",
    "Pool",
    "Sample",
    "capacity_for",
    "check_choice",
    "check_count",
    "check_exponent",
    "check_fixed_probability",
    "check_function",
    "check_key",
    "check_level",
    "check_positive",
    "check_probability",
    "check_size",
    "collect",
    "column_names",
    "in_chunks_of_rows",
    "in_coarsest_unit",
    "pad_columns",
    "pad_rows",
    "pair_samples",
    "pool_pair",
    "print_entries",
    "read_array",
    "read_column",
    "read_columns",
    "read_entries",
    "read_numbers",
    "read_sample",
    "read_samples",
    "read_tables",
    "read_weights",
    "require_finite",
    "require_same_order",
    "size_class",
    "width_class",
]
