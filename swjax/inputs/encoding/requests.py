"""What the user says that a table's columns hold, as ``kinds``."""

import datetime
import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast, get_args

from swjax.inputs.encoding.columns import Kind
from swjax.inputs.encoding.spelling import NUMBER_STYLES
from swjax.inputs.encoding.times import DATE_ORDERS, DURATION_STYLES
from swjax.inputs.tables import canonical

Kinds: TypeAlias = Mapping[Hashable, str]
"""Kinds or styles by column, as in ``{"zip": "category", "day": "%d/%m/%Y"}``."""


class Request(NamedTuple):
    """A column's kind, and the style in which its text spells that."""

    kind: Kind
    style: str = ""


def check_kinds(kinds: Any) -> dict[Hashable, Request | None]:
    """The user's ``kinds`` by column, with None for a column to drop."""
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise ValueError('kinds must map columns to kinds, as in {"zip": "category"}.')
    return {canonical(name): _request(name, kind) for name, kind in kinds.items()}


def _request(name: Hashable, kind: Any) -> Request | None:
    if isinstance(kind, str):
        if kind == "drop":
            return None
        if kind in get_args(Kind):
            return Request(cast(Kind, kind))
        if re.sub(r"[^\d.,]", "", kind) in NUMBER_STYLES:
            return Request("number", kind)
        if kind in DURATION_STYLES:
            return Request("duration", kind)
        if kind in DATE_ORDERS or _is_date_format(kind):
            return Request("date", kind)
    choices = *get_args(Kind), "drop", *DATE_ORDERS, *DURATION_STYLES, *NUMBER_STYLES
    raise ValueError(
        f"kinds gives {kind!r} for column {name!r}. Use one of {', '.join(map(repr, choices))}, or "
        "a format for strptime with a year in it, such as '%d/%m/%Y'."
    )


def _is_date_format(style: str) -> bool:
    moment = datetime.datetime(2001, 6, 15, tzinfo=datetime.UTC)
    try:
        return datetime.datetime.strptime(moment.strftime(style), style).year == moment.year
    except (ValueError, re.error):
        return False
