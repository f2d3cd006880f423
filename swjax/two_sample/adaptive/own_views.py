"""The views that a user brings."""

from collections.abc import Callable, Mapping
from typing import Any

from swjax.core import xp
from swjax.core.edge import on_host
from swjax.core.xp import gather
from swjax.inputs import Pair, pad_rows, pair_samples, read_samples
from swjax.permutation.draws import shuffle_order
from swjax.permutation.plan import Plan
from swjax.two_sample.adaptive.mixture import NAMES


def check_views(views: Any) -> Mapping[str, Callable]:
    if views is None:
        return {}
    if not isinstance(views, Mapping) or not all(map(callable, views.values())):
        raise ValueError('views must map names to functions, as in {"embedding": embed}.')
    for name in views:
        if not isinstance(name, str) or name in NAMES:
            raise ValueError(f"A view's name must be text that no built-in view has, not {name!r}.")
    return views


def apply_view(name: str, view: Callable, plan: Plan) -> Pair:
    """A view's values for the rows of the pair. The view itself gets them shuffled."""
    pair, size = plan.pair, len(plan.pair.rows)
    order = on_host(shuffle_order(plan.key, pad_rows(pair.mask, plan.capacity)))
    # Rows that a traced mask leaves out cannot be dropped, so real ones stand in for them.
    order = order[xp.arange(size) % xp.maximum(pair.mask.sum(), 1)]
    called = f"The output of view {name!r}, on the shuffled rows,"
    given = plan.features.as_numbers(pair)
    (values,) = read_samples({called: view(gather(given, order))})
    if len(values.high) != size:
        raise ValueError(f"View {name!r} must return {size} rows, not {len(values.high)}.")
    viewed = pair_samples([values], [called], settle_rounding=True)
    place = xp.searchsorted(xp.sort(order), xp.arange(size)).clip(max=size - 1)
    rows = gather(viewed.rows, xp.argsort(order)[place])
    return viewed._replace(rows=rows, in_x=pair.in_x, in_y=pair.in_y)
