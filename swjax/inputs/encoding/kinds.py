"""Settle what a column holds, and bring every way of storing it to one form.

A declared type is believed, and text is what most of its values spell. Where the samples store a
column differently, both are compared at the coarser of the two, so storage is no difference.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from swjax.inputs.encoding.categories import MOST_LEVELS, count_levels
from swjax.inputs.encoding.columns import BLANKS, Column, Kind, Numbers, Text, Times
from swjax.inputs.encoding.forms import NO_VALUE, Form, joint_kind, unread_among, unreadable
from swjax.inputs.encoding.requests import Request
from swjax.inputs.encoding.spelling import (
    NUMBER_STYLES,
    is_printed_array,
    other_styles,
    parse_each,
    spelled_kind,
    with_symbol,
)
from swjax.inputs.encoding.units import coarsest, unit_of

_FEW = 10
_CALLED = {"category": "text"}


class _TwoReadingsError(ValueError):
    """Text reads two ways."""


def fit_form(name: Hashable, columns: Mapping[str, Column], request: Request | None) -> Form:
    """The form for the column of this name in each sample, or an error if they share none."""
    # A column with nothing in it has whatever type its reader guessed.
    filled = {sample: column for sample, column in columns.items() if not column.is_blank()}
    try:
        return _fit_form(name, filled, request)
    except ValueError as error:
        if not (request and request.style):
            _require_one_style(name, filled, isinstance(error, _TwoReadingsError))
        raise


def _require_one_style(name: Hashable, columns: Mapping[str, Column], ambiguous: bool) -> None:
    """Name the cause if each sample can be read alone, but in a style of its own.

    Where text is ``ambiguous``, ``kinds`` can settle it unless two samples need opposite styles.
    """
    styles = {}
    for sample, column in columns.items():
        with suppress(ValueError):
            form = _infer_form(name, {sample: column}, insists=False)
            if form.style or not ambiguous:
                styles[sample] = form.kind, form.style
    if len({kind for kind, _ in styles.values()}) == 1 < len(set(styles.values())):
        held = (f"{repr(style) if style else 'plain'} in {s}" for s, (_, style) in styles.items())
        raise ValueError(
            f"Column {name!r} is written in two styles: {' but '.join(held)}. Convert both samples "
            "to one style and one unit."
        ) from None


def _fit_form(name: Hashable, filled: Mapping[str, Column], request: Request | None) -> Form:
    if request is None or request.kind == "category":
        form = _infer_form(name, filled, insists=request is not None)
    else:
        form = _requested_form(name, filled, request)
    return form if form.kind == "category" else with_coarsest_storage(form, filled)


def _requested_form(name: Hashable, columns: Mapping[str, Column], request: Request) -> Form:
    """The form that the user names, in which a few placeholders that cannot be read are gaps."""
    form = Form(name, request.kind, style=request.style, lenient=True)
    texts = [read for column in columns.values() if isinstance(read := form.as_read(column), Text)]
    spellings = _spellings(texts)
    if form.kind == "number" and form.style:
        form = form._replace(style=with_symbol(form.style, spellings))
    form, unread = _with_style(form, spellings, form.kind == "number" and len(texts) < len(columns))
    # Text with digits in it is no placeholder if it is common. It is a value in another style.
    numeric = [text for text in unread if set(text) & set("123456789")]
    common = any(
        10 * sum(counts[text] for text in numeric) > column.size
        for column in texts
        if (counts := count_levels([column]))
    )
    if len(unread) > _FEW or common or _reads_none(spellings, unread):
        raise unreadable(form, numeric or unread)
    return form


def _infer_form(name: Hashable, columns: Mapping[str, Column], insists: bool) -> Form:
    """The form that the stored types declare, or else the one that the text spells.

    Args:
        insists: Whether the user asked for categories, even where the samples share no level.
    """
    categorical = insists or any(column.categorical for column in columns.values())
    stored = {s: column.kind for s, column in columns.items() if not isinstance(column, Text)}
    spellings, kind = _spellings(columns.values()), joint_kind(list(stored.values()))
    if not stored and not categorical:
        kind = spelled_kind(spellings) if spellings else "number"
    if kind is None:
        if stored:
            raise _mismatch(name, stored)
        return Form(name, "category", categorical=True)
    if not spellings:
        return Form(name, kind, categorical)

    form, unread = _with_style(Form(name, kind, categorical), spellings, bool(stored))
    if kind == "number" and not form.style and any(map(_holds_integers, columns.values())):
        # Beside integers, the point in 1.234 may well mark thousands.
        grouped = parse_each(kind, NUMBER_STYLES[1], spellings)
        if None not in grouped:
            plain = list(form.meanings.values())
            _require_one_reading(
                name, spellings, dict(zip(NUMBER_STYLES, (plain, grouped), strict=True))
            )
    if stored and _reads_none(spellings, unread) and not insists:
        spelled = spelled_kind(spellings) or "category"
        raise _mismatch(name, {sample: stored.get(sample, spelled) for sample in columns})
    return _as_codes(form, columns, unread) if unread and not categorical else form


def _spellings(columns: Iterable[Column]) -> list[str]:
    texts = (column.spellings for column in columns if isinstance(column, Text))
    return sorted(set().union(*texts) - BLANKS)


def _with_style(form: Form, spellings: list[str], beside_stored: bool) -> tuple[Form, list[str]]:
    """The form with the style that reads most of the text, and the spellings that it leaves."""
    readings = {form.style: parse_each(form.kind, form.style, spellings)}
    if not form.style and None in readings[""]:
        for style in other_styles(form.kind, spellings, beside_stored):
            readings[style] = parse_each(form.kind, style, spellings)
    left = {style: values.count(None) for style, values in readings.items()}
    best, *rivals = (style for style in readings if left[style] == min(left.values()))
    # Text that needs no style reads one way, though another style might give it a second.
    for rival in rivals if best else ():
        _require_one_reading(
            form.name, spellings, {style: readings[style] for style in (best, rival)}
        )
    if form.kind == "date":
        _require_one_clock(form.name, spellings, readings[best])
    meanings = dict(zip(spellings, readings[best], strict=True))
    return form._replace(style=best, meanings=meanings), unread_among(spellings, readings[best])


def _as_codes(form: Form, columns: Mapping[str, Column], unread: list[str]) -> Form:
    """A few repeated values such as 0, 1, 2 and 3+ are categories. Among many, one is a fault."""
    coded = form._replace(categorical=True)
    if all(isinstance(column, Text) for column in columns.values()):
        coded = coded._replace(kind="category")
    elif form.kind == "vector":
        raise unreadable(form, unread)
    levels = list(map(coded.as_levels, columns.values()))
    counts = count_levels(levels)
    few = len(counts) <= np.clip(counts.total() // 4, _FEW, MOST_LEVELS)
    # Samples that share no level may hold the same values in two styles.
    few &= bool(set.intersection(*(set(column.spellings) for column in levels)))
    # Nothing but a date has a year, a month and a day, while 2011-12 may be a season.
    if not few or (form.kind == "date" and with_coarsest_storage(form, columns).unit != "M"):
        raise unreadable(form, unread)
    return coded


def with_coarsest_storage(form: Form, columns: Mapping[str, Column]) -> Form:
    """The form that compares these columns at the coarsest of their units and precisions."""
    reader = form._replace(lenient=True)
    typed = {s: found for s, column in columns.items() if (found := reader.typed(column))}
    times = {sample: column for sample, column in typed.items() if isinstance(column, Times)}
    if len({column.zoned for column in times.values()}) > 1:
        zoned, naive = (next(s for s in times if times[s].zoned == has) for has in (True, False))
        raise ValueError(
            f"Column {form.name!r} has a time zone in {zoned} but none in {naive}, so its times "
            "could be hours apart. Give both a time zone, or neither."
        )
    numbers = {sample: column for sample, column in typed.items() if isinstance(column, Numbers)}
    printed = [
        isinstance(column, Text) and any(map(is_printed_array, column.spellings))
        for column in columns.values()
    ]
    return form._replace(
        shape=_joint_shape(form.name, {s: column.shape for s, column in numbers.items()}),
        unit=coarsest(unit_of(column.values) for column in times.values()),
        eps=max((column.sample.eps.max() for column in numbers.values()), default=0.0),
        printed=form.kind == "vector" and any(printed) and not all(printed),
    )


def _joint_shape(name: Hashable, shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    """Flat vectors go with any shape of their size, but images must agree in their axes."""
    images = {tuple(n for n in shape if n > 1) for shape in shapes.values() if len(shape) > 1}
    if len({np.prod(shape) for shape in shapes.values()}) > 1 or len(images) > 1:
        held = " but ".join(f"{shape} in {sample}" for sample, shape in shapes.items())
        raise ValueError(f"The rows of column {name!r} have shape {held}.")
    return next(iter(shapes.values()), ())


def _reads_none(spellings: Sequence[str], unread: Sequence[str]) -> bool:
    return bool(unread) and set(unread) == set(spellings) - NO_VALUE


def _holds_integers(column: Column) -> bool:
    return isinstance(column, Numbers) and not column.sample.eps.any()


def _require_one_reading(
    name: Hashable, spellings: Sequence[str], readings: Mapping[str, list[Any]]
) -> None:
    for text, one, other in zip(spellings, *readings.values(), strict=True):
        if one != other:
            either = " or ".join(f"kinds={{{name!r}: {style!r}}}" for style in readings)
            raise _TwoReadingsError(
                f"Column {name!r} holds {text!r}, which reads two ways, and no other value settles "
                f"which. Say so with {either}."
            )


def _require_one_clock(name: Hashable, spellings: Sequence[str], times: Sequence[Any]) -> None:
    examples = {time.zoned: text for text, time in zip(spellings, times, strict=True) if time}
    if len(examples) > 1:
        raise ValueError(
            f"Column {name!r} holds {examples[True]!r} with a time zone but {examples[False]!r} "
            "with none, so its times could be hours apart. Give all a time zone, or none."
        )


def _mismatch(name: Hashable, kinds: Mapping[str, Kind]) -> ValueError:
    held = (f"{_CALLED.get(kind, kind + 's')} in {sample}" for sample, kind in kinds.items())
    return ValueError(f"Column {name!r} holds {' but '.join(held)}. Give it one type in both.")
