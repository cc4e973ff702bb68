"""Equal elements share a result equally. That is a convention, so it has no higher derivative."""

from __future__ import annotations

import math

import numpy as np

from udiff.boxes import Array, is_moving, overridable, possibly
from udiff.rules.kinds import formula
from udiff.rules.kinks import kink
from udiff.rules.ufuncs import attains
from udiff.tangents import Tangent
from udiff.tangents.entries import as_entries
from udiff.tangents.kernels import scatter
from udiff.tangents.tangent import wrap
from udiff.tangents.terms import Terms


def votes(hits: Array, a: Array, leader: Array) -> Array:
    """1 at each hit, with a NaN derivative where `a` parts from the first hit of its group."""
    return kink(np.where(hits, 1.0, 0.0), _cancelled(a - leader), hits)


@overridable
def _cancelled(gap: Array) -> Array:
    """`gap`, whose tangent has no parts left that only add up to zero."""
    return gap


@formula(_cancelled)
def _cancelled_tangent(ans: Array, gap: Array, *, dgap: Tangent) -> Tangent:
    storage = dgap.stored()
    return wrap(as_entries(storage)) if isinstance(storage, Terms) else dgap


def scattered(dvalues: Tangent, index: Array, size: int) -> Tangent:
    """Zeros, plus `dvalues[i]` at row `index[i]`. Negative rows are dropped."""
    rest = dvalues.shape[1:]
    width = math.prod(rest)
    return dvalues.scatter(index[:, None] * width + np.arange(width) if rest else index, size * width).reshape(
        (size, *rest)
    )


@overridable
def shared(items: Array, groups: Array, chosen: Array) -> Array:
    """`chosen`, whose row `groups[i]` is taken from the `items[i]` that equal it."""
    return chosen


@formula(shared)
def _shared(ans: Array, items: Array, groups: Array, chosen: Array, *, ditems: Tangent) -> Tangent:
    hits = np.asarray(attains(items, chosen[groups]))
    total, sharers = scattered(ditems.keep(hits), groups, len(chosen)), scatter(hits * 1.0, groups, len(chosen))
    if not possibly(sharers > 1):
        return total
    if is_moving(items):
        labels = np.arange(items.size).reshape(items.shape)
        first = np.full(chosen.shape, items.size - 1)
        np.minimum.at(first, groups, np.where(hits, labels, items.size))
        sharers = scatter(votes(hits, items, items.reshape(-1)[first[groups]]), groups, len(chosen))
    return total / sharers
