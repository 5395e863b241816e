"""The operators that move, pick or reorder elements. torch applies each to both ends of the intervals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from floatproof.arrays.bits import Array
from floatproof.intervals.interval import Interval
from floatproof.intervals.tracing.calls import PLACES, Call
from floatproof.intervals.tracing.run import Run
from floatproof.intervals.tracing.shadows import format_of, tensor_of, values_in

_LOOKUPS = {"index", "_unsafe_index", "index_select", "gather", "embedding", "take"}
_SELECTIONS = {"where", "masked_fill"}
_SEARCHES = {"bucketize", "searchsorted"}
MOVES = {
    *("cat", "stack", "clone", "repeat", "flip", "roll", "tril", "triu", "constant_pad_nd", "fill"),
    *(
        "masked_select",
        "index_put",
        "_index_put_impl",
        "index_copy",
        "index_fill",
        "scatter",
        "masked_scatter",
    ),
    *("slice_scatter", "select_scatter", "slice_backward", "select_backward"),
    *("maximum", "minimum", "clamp", "clamp_min", "clamp_max", "relu", "amax", "amin", "max", "min"),
    *_LOOKUPS,
    *_SELECTIONS,
    *_SEARCHES,
}
"""No result of these decreases as an operand grows, and none is rounded."""


def move(run: Run, call: Call) -> Any:
    shadows, types = run.shadows, {tensor.dtype for tensor in call.data}
    open_places = [place for place in call.places if not shadows.is_exact(place)]
    tries_both = len(open_places) == 1 and _has_two_values(run, call, open_places[0])
    for place in () if tries_both else open_places:
        run.settle(place)
    dtype = types.pop() if len(types) == 1 else call.result_type

    def read(tensor: Any) -> Interval:
        # Picking an element and rounding it can be done in either order.
        commutes = tensor.dtype == dtype and call.name not in _SEARCHES
        return shadows.read(tensor) if commutes else run.converted(tensor, dtype)

    def place_at(end: int, tensor: Any) -> Any:
        if tries_both and tensor is open_places[0]:
            return tensor_of(shadows.read(tensor)[end]).to(tensor.dtype)
        return tensor.cpu().double() if tensor.is_floating_point() else tensor.cpu()

    x = _on_both_ends(call, read, partial(place_at, 0))
    if tries_both:
        x = run.ops.either(x, _on_both_ends(call, read, partial(place_at, 1)))
    if call.has_fractions and format_of(dtype) and call.name not in _SEARCHES:
        x = run.ops_for(dtype).rounded(x, is_exact=x.is_point)
    if call.name in _SEARCHES:
        x = x.unknown_where(read(call.data[0]).is_unknown) if call.data else x
    return run.finish(call, x)


def _has_two_values(run: Run, call: Call, place: Any) -> bool:
    """Whether each result reads one of at most two elements."""
    if call.name in _LOOKUPS and place.dtype != torch.bool:
        low, high = run.shadows.read(place)
        return bool((high - low <= 1).all())
    is_fill = place.dtype == torch.bool and "values" in call.named and call.named["values"].numel() == 1
    return call.name in _SELECTIONS or is_fill


def _on_both_ends(call: Call, read: Callable[[Any], Interval], place: Callable[[Any], Any]) -> Interval:
    operands = {id(tensor): read(tensor) for tensor in call.data}

    def operand(end: int, name: str, tensor: Any) -> Any:
        if name in PLACES:
            return place(tensor)
        x = operands[id(tensor)]
        # As NaN, an unknown element stays unknown through a maximum or a clamp.
        return tensor_of(x.high if end else np.where(x.is_unknown, np.nan, x.low))

    results = (call.in_float64(partial(operand, end)).run() for end in (0, 1))
    return Interval.spanning(*(values_in(tree_leaves(result)[0]) for result in results))


def accumulate(run: Run, call: Call) -> Any:
    """An operator that adds terms into places, and rounds each sum to its own type."""
    for place in call.places:
        run.settle(place)
    if call.named.get("alpha", 1) != 1:
        raise run.refusal(f"{call.function} with alpha")

    def add(terms: list[Array]) -> Array:
        given = map(tensor_of, terms)
        return values_in(call.in_float64(lambda name, x: x.cpu() if name in PLACES else next(given)).run())

    dtype = call.data[0].dtype
    ops = replace(run.ops_for(dtype), sums_in=run.ops.sums_in or format_of(dtype))
    return run.finish(call, ops.accumulated(add, *map(run.read, call.data)))


def rank(run: Run, call: Call) -> Any:
    """sort, topk, argmax and the like. An index that a near tie leaves open is a guess, once it is used."""
    source, named, shadows = call.args[0], call.named, run.shadows
    dim, is_flat, is_unsorted = named.get("dim") or 0, named.get("dim") is None, named.get("sorted") is False
    descending = named.get("descending") or named.get("largest") or call.name.endswith("max")
    x = run.read(source).map(np.ravel if is_flat else np.atleast_1d).map(lambda end: end.swapaxes(dim, -1))
    order, is_open = _ranked(x.negated() if descending else x, run.ops.choice)
    if named.get("stable") and shadows.is_exact(source):
        is_open[...] = False
    count, result = named.get("k", None if call.name == "sort" else 1), call.run()
    indices = result if call.name.startswith("arg") else result[1]
    order, is_open = (
        array[..., :count].swapaxes(dim, -1).reshape(indices.shape) for array in (order, is_open)
    )
    if is_unsorted:
        is_open = np.ones(is_open.shape, bool)
    # A row is taken whole from one order, so that no index comes twice.
    is_guessed = is_open.any(dim, keepdims=True) if call.name in ("sort", "topk") else is_open
    if run.ops.choice:
        indices.copy_(tensor_of(np.where(is_guessed, order, values_in(indices))))
    shadows.write(indices, Interval.point(values_in(indices)).unknown_where(is_open), run.ops.trace.step)
    if indices is result:
        return result
    raw = shadows.read(source)
    if is_unsorted:
        run.settle(indices)
        values = raw.map(lambda end: np.take_along_axis(end, indices.cpu().numpy(), dim))
    else:
        values = _on_both_ends(call, lambda tensor: raw, lambda place: place)
        if call.name not in MOVES and np.any(raw.is_unknown):
            values = values.unknown_where(raw.is_unknown.any(dim, keepdims=True))
    shadows.write(result[0], values)
    return result


def _ranked(x: Interval, choice: int) -> tuple[Array, Array]:
    """One possible ascending order of each row, and for each rank, whether another element may have it.

    The choices 1 and 2 swap the pairs of neighbours that overlap, from the first rank and from the second.
    The choice 3 puts the last of equal elements first, and the others put the first.
    """
    order = np.argsort(x.middle, stable=True)
    low, high, middle = (np.take_along_axis(values, order, -1) for values in (*x, x.middle))
    below, above = np.maximum.accumulate(high, -1), np.minimum.accumulate(low[..., ::-1], -1)[..., ::-1]
    overlaps, is_open = ~(below[..., :-1] < above[..., 1:]), np.zeros(order.shape, bool)
    is_open[..., 1:] |= overlaps
    is_open[..., :-1] |= overlaps
    is_early = np.broadcast_to(np.arange(order.shape[-1]) % 2 == choice % 2, order.shape)
    keys = (-order, middle) if choice == 3 else (~is_early, np.where(is_early, low, high))
    return np.take_along_axis(order, np.lexsort(keys), -1) if choice in (1, 2, 3) else order, is_open


def reinterpret(run: Run, source: Any, dtype: Any) -> Any:
    """The same bits in another type. Values of one sign keep their order, or reverse it."""
    result = source.clone().view(dtype)
    for tensor in (source, result):
        run.reinterpreted[tensor.untyped_storage()] = True
    if source.element_size() != dtype.itemsize:
        run.settle(source)
        return result
    x, format = run.shadows.read(source), format_of(source.dtype)
    x = x.nearest(format) if format else x
    ends = [tensor_of(np.nan_to_num(end)).to(source.dtype) for end in x]
    low_sign, high_sign = ((end.view(getattr(torch, f"int{8 * dtype.itemsize}")) < 0).numpy() for end in ends)
    bits = Interval.spanning(*(values_in(end.view(dtype)) for end in ends))
    bits = bits.unknown_where((low_sign != high_sign) | ~np.isfinite(x.magnitude))
    # An interval does not say which zero it is, or which NaN.
    is_own = x.is_point & ((x.low == values_in(source)) | np.isnan(x.low))
    run.shadows.write(result, Interval.point(values_in(result)).where(is_own, bits))
    return result
