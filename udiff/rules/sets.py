"""Functions on sets of values. Equal elements share their place, as ties do."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, value_of
from udiff.rules.kinds import Reused, composite, register
from udiff.rules.ties import shared

register(Reused(), np.unique_all, np.unique_counts, np.unique_inverse, np.unique_values)


@composite(np.unique)
def _unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    **options: Any,
) -> Any:
    # Asking for the index makes NumPy's sort a stable one, which is several times slower.
    values, *index, inverse, counts = np.unique(value_of(ar), bool(return_index), True, True, axis, **options)
    items = ar.reshape(-1) if axis is None else np.moveaxis(ar, axis, 0)
    values = np.moveaxis(shared(items, inverse.reshape(-1), np.moveaxis(values, axis or 0, 0)), 0, axis or 0)
    extras = index + [x for x, wanted in ((inverse, return_inverse), (counts, return_counts)) if wanted]
    return (values, *extras) if extras else values


@composite(np.union1d)
def _union(ar1: Array, ar2: Array) -> Array:
    return np.unique(np.concatenate([ar1, ar2], axis=None))


@composite(np.intersect1d)
def _intersection(ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False) -> Any:
    found = np.intersect1d(value_of(ar1), value_of(ar2), assume_unique, True)
    union = _union(ar1, ar2)
    common = union[np.isin(union, found[0])]
    return (common, *found[1:]) if return_indices else common


@composite(np.setdiff1d)
def _difference(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    members = ar1.reshape(-1) if assume_unique else np.unique(ar1)
    return members[np.isin(members, ar2, invert=True)]


@composite(np.setxor1d)
def _symmetric_difference(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    return np.sort(np.concatenate([_difference(ar1, ar2, assume_unique), _difference(ar2, ar1, assume_unique)]))
