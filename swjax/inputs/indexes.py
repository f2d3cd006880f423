"""swjax matches rows by position, where pandas matches them by label. The two must not disagree."""

import itertools
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_pandas_series


def require_same_order(named: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose rows go together, if their labels differ only in order."""
    indexes = {
        name: index for name, data in named.items() if (index := _index_of(data)) is not None
    }
    for (first, labels), (name, index) in itertools.pairwise(indexes.items()):
        if len(index) == len(labels) and not index.equals(labels) and set(index) == set(labels):
            raise ValueError(
                f"{name} has the index labels of {first} in another order, and rows are matched by "
                "position. Align them, as with sort_index(), or if the positions are right, drop "
                "the labels with reset_index(drop=True)."
            )


def _index_of(data: Any) -> Any:
    if isinstance(data, Mapping):
        return next((index for index in map(_index_of, data.values()) if index is not None), None)
    native = nw.to_native(data, pass_through=True)
    return native.index if is_pandas_series(native) or is_pandas_dataframe(native) else None
