"""Functions that copy elements to new places: joining, picking, repeating and sorting."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from udiff import loops, tangents
from udiff.boxes import Array, Function, as_array, as_operand, possibly, value_of
from udiff.errors import HiddenSlopeError
from udiff.rules.equivalents import cast, equivalent
from udiff.rules.kinds import Arrays, Operand, Refused, Reused, composite, formula, named, register
from udiff.rules.ties import scattered
from udiff.rules.views import along
from udiff.tangents import Tangent
from udiff.tangents.compressed import csr_array, mended
from udiff.tangents.kernels import scatter


def _rearranged(da: Tangent, ans: Array, func: Function, *args: Any) -> Tangent:
    return da.move(lambda part: func(part, *args), ans.shape)


@formula(np.roll)
def _roll(ans: Array, a: Array, shift: Any, axis: Any = None, *, da: Tangent) -> Tangent:
    return _rearranged(da, ans, loops.roll, shift, axis)


@formula(np.tile)
def _tile(ans: Array, A: Array, reps: Any, *, dA: Tangent) -> Tangent:
    return _rearranged(dA, ans, np.tile, reps)


@formula(np.repeat)
def _repeat(ans: Array, a: Array, repeats: Any, axis: Any = None, *, da: Tangent) -> Tangent:
    return _rearranged(da, ans, np.repeat, repeats, axis)


@formula(np.delete)
def _delete(ans: Array, arr: Array, obj: Any, axis: Any = None, *, darr: Tangent) -> Tangent:
    return _rearranged(darr, ans, np.delete, obj, axis)


@formula(np.diagflat)
def _diagflat(ans: Array, v: Array, k: int = 0, *, dv: Tangent) -> Tangent:
    steps = np.arange(v.size)
    return dv.scatter((steps + max(-k, 0)) * len(ans) + steps + max(k, 0), ans.size).reshape(ans.shape)


@formula(np.resize)
def _resize(ans: Array, a: Array, new_shape: Any, *, da: Tangent) -> Tangent:
    return _rearranged(da, ans, np.resize, new_shape) if a.size and ans.size else tangents.zero(ans.shape)


register(Reused(), *named("append block column_stack dstack hstack vstack row_stack insert select top_k"))


@composite(np.diag, always=True)
def _diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return np.diagonal(v, k) if v.ndim == 2 else np.diagflat(v, k)


@formula(np.tril)
def _tril(ans: Array, m: Array, k: int = 0, *, dm: Tangent) -> Tangent:
    return dm.keep(np.tri(*ans.shape[-2:], k=k, dtype=bool))


@formula(np.triu)
def _triu(ans: Array, m: Array, k: int = 0, *, dm: Tangent) -> Tangent:
    return dm.keep(~np.tri(*ans.shape[-2:], k=k - 1, dtype=bool))


@formula(np.concatenate)
def _concatenate(
    ans: Array,
    arrays: Arrays,
    axis: Any = 0,
    out: None = None,
    *,
    darrays: Tangent,
    dtype: Any = None,
    casting: Any = None,
) -> Tangent:
    pieces: Any = darrays
    if casting == "unsafe":
        pieces = [t and cast(t, a, ans) for t, a in zip(pieces, arrays, strict=True)]
    if axis is None:
        return tangents.concatenate([t and t.reshape(-1) for t in pieces], [(a.size,) for a in arrays], 0, ans.size)
    return tangents.concatenate(pieces, [a.shape for a in arrays], axis % ans.ndim, ans.size)


@composite(np.stack)
def _stack(arrays: Arrays, axis: int = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    if len({a.shape for a in arrays}) > 1:
        raise ValueError("all input arrays must have the same shape")
    if axis == 0 and arrays[0].ndim == 1 and dtype is None:
        return np.concatenate(arrays, casting=casting).reshape((len(arrays), arrays[0].size))
    key = along(axis, arrays[0].ndim + 1, None)
    return np.concatenate([a[key] for a in arrays], axis=axis, dtype=dtype, casting=casting)


@formula(np.where)
def _where(ans: Any, condition: Array, x: Operand = None, y: Operand = None, *, dx: Tangent, dy: Tangent) -> Tangent:
    chosen = condition if condition.dtype == bool else condition != 0
    return dx.keep(chosen) + dy.keep(~chosen)


@equivalent(np.choose)
def _choose(ans: Array, a: Array, choices: Any, out: None = None, mode: str = "raise") -> Array:
    index = np.choose(value_of(a), range(len(choices)), mode=mode)
    result = np.zeros(ans.shape)
    for i, choice in enumerate(choices):
        result = np.where(index == i, as_operand(choice), result)
    return result


@composite(np.clip, np._core.umath.clip)  # type: ignore[attr-defined]  # the second is ndarray.clip's
def _clip(
    a: Array,
    a_min: Operand = None,
    a_max: Operand = None,
    out: None = None,
    *,
    min: Operand = None,
    max: Operand = None,
    **casting: Any,
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else np.maximum(a, low, **casting)
    return a if high is None else np.minimum(a, high, **casting)


@composite(np.take)
def _take(a: Array, indices: Array, axis: Any = None, out: None = None, mode: str = "raise") -> Array:
    a, axis = (a.reshape(-1), 0) if axis is None else (a, axis)
    if mode != "raise" or indices.dtype.kind not in "iu":
        indices = np.take(np.arange(a.shape[axis]), indices if indices.size else indices.astype(int), mode=mode)
    return a[along(axis, a.ndim, indices)]


def index_along(shape: Any, indices: Array, axis: int) -> tuple[Any, ...]:
    """The index by which `take_along_axis` reads and `put_along_axis` writes."""
    if len(shape) != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key = list(np.indices(shape, sparse=True))
    key[normalize_axis_index(axis, len(shape))] = indices
    return tuple(key)


@composite(np.take_along_axis)
def _take_along_axis(arr: Array, indices: Array, axis: Any = -1) -> Array:
    arr, axis = (arr.reshape(-1), 0) if axis is None else (arr, axis)
    return arr[index_along(arr.shape, indices, axis)]


@composite(np.compress)
def _compress(condition: Array, a: Array, axis: Any = None, out: None = None) -> Array:
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@composite(np.extract)
def _extract(condition: Array, arr: Array) -> Array:
    return np.take(arr, np.flatnonzero(condition))


@composite(np.sort)
def _sort(a: Array, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Array:
    # Ties go in argsort's order, so that sort(x) stays paired with y[argsort(x)].
    return np.take_along_axis(a, np.argsort(value_of(a), axis, kind, order, **options), axis)


@composite(np.sort_complex)
def _sort_complex(a: Array) -> Array:
    return np.sort(a).astype(np.sort_complex(np.empty(0, a.dtype)).dtype)


@formula(np.partition)
def _partition(
    ans: Array, a: Array, kth: Any, axis: Any = -1, kind: Any = None, order: Any = None, descending: Any = None,
    *, da: Tangent,
) -> Tangent:  # fmt: skip
    # argpartition may arrange the rest otherwise than partition did, so match them by rank.
    # Stable sorts keep ties on their side of kth, paired with y[argpartition(x)].
    a, da, axis = (a.reshape(-1), da.reshape(-1), 0) if axis is None else (a, da, axis)
    ranks = np.argsort(_stable_order(value_of(ans), axis), axis)
    options: dict[str, Any] = {"descending": True} if descending else {}
    places = np.argpartition(value_of(a), kth, axis, **options)
    by_rank = _stable_order(np.take_along_axis(value_of(a), places, axis), axis)
    sources = np.take_along_axis(places, np.take_along_axis(by_rank, ranks, axis), axis)
    return da[index_along(a.shape, sources, axis)]


def _stable_order(a: Array, axis: int) -> Array:
    """Without ties, the quicker sort gives the same."""
    ordered = np.sort(a, axis)
    is_rising = ordered[along(axis, a.ndim, slice(1, None))] > ordered[along(axis, a.ndim, slice(-1))]
    return np.argsort(a, axis, kind="stable" if possibly(~is_rising) else None)


@formula(scatter)
def _scatter(ans: Array, values: Array, index: Array, size: int, *, dvalues: Tangent) -> Tangent:
    return scattered(dvalues, index, size)


def require_still(zeros: Array, advice: str) -> None:
    """Refuse to drop elements for being zero if they would not be zero nearby."""
    try:
        np.equal(zeros, 0)
    except HiddenSlopeError:
        raise HiddenSlopeError(
            "A zero that carries a derivative would be trimmed. The result has this length at this "
            f"one point only, so it hides the slope. {advice}"
        ) from None


@composite(np.trim_zeros, always=True)
def _trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Any:
    array = as_array(filt)
    nonzero = np.asarray(value_of(array) != 0)
    lengths = np.trim_zeros(nonzero, trim, axis).shape
    stops = np.trim_zeros(nonzero, "b", axis).shape if "b" in trim.lower() else array.shape
    key = tuple(slice(stop - length, stop) for stop, length in zip(stops, lengths, strict=True))
    kept = np.zeros(array.shape, bool)
    kept[key] = True
    require_still(array[~kept], "Slice the array instead.")
    return filt[key[0] if len(key) == 1 else key] if key else filt


register(Refused("A sparse Jacobian cannot be differentiated again: leave out sparse=True inside."), mended, csr_array)
