"""The columns of reference rows as text that can be saved, and later batches read to match them."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import narwhals.stable.v2 as nw
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.inputs.containers import Data, collect, column_names, list_names, measure, open_container
from swjax.inputs.encoding.categories import Levels
from swjax.inputs.encoding.columns import Column, Text
from swjax.inputs.encoding.encoder import Encoded, Encoder, Field, Table
from swjax.inputs.encoding.features import Features
from swjax.inputs.encoding.forms import Form
from swjax.inputs.encoding.kinds import fit_form, with_coarsest_storage
from swjax.inputs.encoding.requests import Kinds, Request
from swjax.inputs.encoding.tables import Tables, read_tables
from swjax.inputs.pair import Pair, pair_samples
from swjax.inputs.samples import (
    Sample,
    read_sample,
    read_samples,
    require_same_columns,
    require_same_features,
)
from swjax.inputs.tables import require_distinct

_REFERENCE = "the reference"


class Layout(NamedTuple):
    """What a ``Schema`` says. Columns are known by their names as text.

    Attributes:
        names: Those of the features, or None for a plain array.
        kinds, owners, is_value, left_out: As in ``Features``.
        labels: What each encoded column holds, unless it is one of a plain array's.
        requests: The user's ``kinds``.
        fields: How each feature is encoded, unless the reference was a block of numbers.
    """

    names: list[str] | None
    kinds: list[str]
    owners: list[int]
    is_value: list[bool]
    left_out: dict[str, str]
    labels: list[str] | None
    requests: dict[str, str]
    fields: dict[str, Field] | None

    @property
    def categories(self) -> list[int]:
        return [feature for feature, kind in enumerate(self.kinds) if kind == "category"]


class Batch(NamedTuple):
    """Two samples in a schema's columns, and the (N, marks) of each category's new levels."""

    pair: Pair
    novelty: np.ndarray


@jax.tree_util.register_static
class Schema(str):
    """A ``Layout`` as JSON, which passes through ``jit`` and can be saved as it is."""

    @classmethod
    def fit(cls, reference: Data, kinds: Kinds | None) -> tuple["Schema", Pair, Features]:
        """The schema of these rows, and the rows in it."""
        samples = read_tables({"reference": reference}, kinds=kinds)
        (pair, features), fields = samples.encode(), None
        if isinstance(samples, Tables):
            fitted = Encoder.fit(samples.tables, samples.requests).fields
            fields = {str(name): _as_plain(field) for name, field in fitted.items()}
        names = features.names and list(map(str, features.names))
        require_distinct("reference", names or ())
        layout = {
            "names": names,
            "kinds": features.kinds,
            "owners": features.owners.tolist(),
            "is_value": features.is_value.tolist(),
            "left_out": {str(name): reason for name, reason in features.left_out},
            "labels": pair.names and list(map(str, pair.names)),
            "requests": _by_text(kinds),
            "fields": fields,
        }
        return cls(json.dumps(layout)), pair, features

    @property
    def layout(self) -> Layout:
        return _parsed(self)

    def require_kinds(self, kinds: Kinds | None) -> None:
        """Refuse kinds, if any are given, that are not those that it was fitted with."""
        if kinds is not None and _by_text(kinds) != self.layout.requests:
            raise ValueError(
                f"kinds are fixed by init, and this state's are {self.layout.requests}. Convert "
                "the batch's column to the reference's kind, or start again with the new kinds."
            )

    def read(self, x: Data, y: Data, where: tuple[Data, Data] | None) -> Batch | None:
        """The batch, or None if a sample has no rows."""
        named = {"x": collect("x", x), "y": collect("y", y)}
        shapes = {name: measure(name, open_container(name, data)) for name, data in named.items()}
        if any(shape[:1] == (0,) for shape in shapes.values()):
            return None
        layout = self.layout
        drop = [c for own in named.values() for c in column_names(own) or ()]
        drop = [column for column in drop if str(column) in layout.left_out]
        if layout.fields is None:
            samples = [_in_order(layout, own) for own in read_samples(named, drop=drop)]
            masks = _read_masks(where, [len(sample.high) for sample in samples])
            novelty = np.zeros((sum(map(len, masks)), 0))
        else:
            tables = read_tables(named, drop=drop, by_column=True)
            assert isinstance(tables, Tables)
            masks = _read_masks(where, list(tables.sizes))
            has_names = tables.named and not nw.dependencies.is_into_series(named["x"])
            by_name = {
                name: _by_name(layout, layout.fields, table, has_names)
                for name, table in tables.tables.items()
            }
            samples, novelty = _encode(layout.fields, by_name)
        for name, sample, mask in zip(named, samples, masks, strict=True):
            _refuse_gaps(layout, name, sample, mask)
        pair = pair_samples(samples, marked=xp.concatenate(masks), settle_rounding=True)
        return Batch(pair, novelty)


def _by_text(kinds: Kinds | None) -> dict[str, str]:
    return {str(name): kind for name, kind in (kinds or {}).items()}


def _as_plain(field: Field) -> dict[str, Any]:
    form, levels = field.form._asdict(), field.levels
    return {
        "form": {key: form[key] for key in form if key not in ("name", "meanings")}
        | {"eps": float(field.form.eps), "categorical": bool(field.form.categorical)},
        "levels": levels and {"names": levels.names, "counts": levels.counts.tolist()},
        "fill": None if field.fill is None else np.asarray(field.fill).tolist(),
    }


@lru_cache(maxsize=16)
def _parsed(text: str) -> Layout:
    def as_field(name: str, form: dict, levels: dict | None, fill: list | None) -> Field:
        return Field(
            Form(name, **form)._replace(shape=tuple(form["shape"])),
            Levels(tuple(levels["names"]), np.array(levels["counts"])) if levels else None,
            None if fill is None else np.array(fill),
        )

    plain = json.loads(text)
    fields = plain["fields"] and {name: as_field(name, **f) for name, f in plain["fields"].items()}
    return Layout(**plain | {"fields": fields})


def _read_masks(where: tuple[Data, Data] | None, sizes: list[int]) -> list[Array]:
    if where is not None and not (isinstance(where, tuple | list) and len(where) == 2):
        raise ValueError("where must be a pair: a mask of the rows of x, and one for y.")
    masks = []
    for name, given, size in zip("xy", where or (None, None), sizes, strict=True):
        mask = np.ones((size, 1)) if given is None else read_sample(given, f"where for {name}")
        if mask.shape != (size, 1) or xp.surely(((mask != 0) & (mask != 1)).any()):
            raise ValueError(f"where must be true or false for each of the {size} rows of {name}.")
        masks.append(mask[:, 0] > 0)
    return masks


def _in_order(layout: Layout, sample: Sample) -> Sample:
    """A block of numbers, with any named columns in the reference's order."""
    if layout.names and sample.names and (names := list(map(str, sample.names))) != layout.names:
        require_same_columns({_REFERENCE: layout.names, "the batch": names})
        places = {name: place for place, name in enumerate(names)}
        return sample.select(np.array([places[name] for name in layout.names]))
    require_same_features({_REFERENCE: (len(layout.kinds),), "the batch": sample.high.shape[1:]})
    return sample


def _by_name(layout: Layout, fields: Mapping[str, Field], table: Table, has_names: bool) -> Table:
    """The table under the reference's names. Where either has none, columns go by their places."""
    columns = {str(name): own for name, own in table.items() if str(name) not in layout.left_out}
    if has_names and layout.names:
        require_same_columns({_REFERENCE: list(fields), "the batch": list(columns)})
        return dict(columns.items())
    if len(columns) != len(fields):
        raise ValueError(
            f"The batch has {len(columns)} columns, but the reference has "
            f"{list_names(list(fields))}."
        )
    return dict(zip(fields, columns.values(), strict=True))


def _encode(
    fields: Mapping[str, Field], tables: Mapping[str, Table]
) -> tuple[list[Sample], np.ndarray]:
    """The tables' rows as numbers, and the marks of their new levels."""
    encoder, tables = Encoder({}, ()), dict(tables)
    for name, field in fields.items():
        columns = {sample: table[name] for sample, table in tables.items()}
        if field.levels and not all(isinstance(column, Text) for column in columns.values()):
            encoder.fields[name] = field._replace(form=Form(name, "category", categorical=True))
            for sample, column in _respelled(name, field.levels, columns).items():
                tables[sample] = {**tables[sample], name: column}
        else:
            encoder.fields[name] = field if field.levels else _as_stored(field, columns)
    encoded = [encoder.transform(table) for table in tables.values()]
    return [part.sample for part in encoded], np.concatenate([*map(_novelty_of, encoded)])


def _novelty_of(part: Encoded) -> np.ndarray:
    marks = map(Levels.novelty, part.levels.values(), part.codes.values())
    return np.hstack([np.zeros((len(part.sample.high), 0)), *marks])


def _refuse_gaps(layout: Layout, name: str, sample: Sample, mask: Array) -> None:
    """Any that are left have no place in the encoding."""
    if (gaps := sample.gaps() & xp.possibly(mask)[:, None]).any():
        row, column = np.argwhere(gaps)[0].tolist()
        column = layout.names[layout.owners[column]] if layout.names else column
        raise ValueError(
            f"{name} has a missing value (NaN) in row {row}, column {column!r}, in which the "
            "reference had none. Drop such rows from both samples, which keeps the level. To test "
            "the gaps too, start from a table that has some in that column."
        )


def _respelled(name: str, levels: Levels, columns: Mapping[str, Column]) -> dict[str, Text]:
    """A category as text in the reference's spellings, in which 1234 may have been "01234"."""
    form = fit_form(name, columns, Request("category"))
    known = form.as_levels(Text(np.arange(len(levels.names)), levels.names))
    originals = {known.spellings[code]: levels.names[k] for k, code in enumerate(known.codes)}
    texts = {sample: form.as_levels(column) for sample, column in columns.items()}
    return {
        s: t.respelled([originals.get(own, own) for own in t.spellings]) for s, t in texts.items()
    }


def _as_stored(field: Field, columns: Mapping[str, Column]) -> Field:
    """A field of numbers or times, for the way in which this batch stores them."""
    form, shape = with_coarsest_storage(field.form, columns), field.form.shape
    is_blank = all(column.is_blank() for column in columns.values())
    if np.prod(form.shape) != np.prod(shape) and not is_blank:
        raise ValueError(
            f"The rows of column {form.name!r} have shape {form.shape} in the batch, but {shape} "
            "in the reference."
        )
    return field._replace(form=form._replace(shape=shape))
