"""`scipy.spatial.distance`. SciPy gives the values, and the metric's formula their derivatives."""

import math
from typing import Any

import numpy as np
import scipy.spatial.distance

from udiff.boxes import Array, Function, as_array, is_moving, value_of
from udiff.doors.custom import primitive
from udiff.errors import NoRuleError
from udiff.rules.equivalents import evaluated
from udiff.scipy._callbacks import moving_arrays
from udiff.scipy._mirror import mirror, twin

__getattr__ = mirror(__name__)

_cdist, _pdist, _squareform = (
    primitive(getattr(scipy.spatial.distance, name)) for name in ("cdist", "pdist", "squareform")
)


def _weighted(terms: Array, w: Array) -> Array:
    return terms if w is None else terms * w


def _minkowski(u: Array, v: Array, w: Array = None, p: float = 2) -> Array:
    if moving_arrays(p):
        raise NoRuleError("The Minkowski distance has no derivative in p. Write it out with np.abs and np.sum.")
    if w is None or p == math.inf:
        return np.linalg.norm(u - v if w is None else (u - v) * (w > 0), p, axis=-1)
    length = np.linalg.norm((u - v) * value_of(w) ** (1 / p), p, axis=-1)
    if not is_moving(w):
        return length
    # The root of a weight has no slope at 0, where the distance has one.
    powers = np.sum(w * ((u - v) ** 2 if p == 2 else np.abs(u - v) ** p), axis=-1)
    is_zero = np.all(value_of(u) == value_of(v), axis=-1)
    return np.where(is_zero, length, np.where(is_zero, 1, powers) ** (1 / p))


def _cosine(u: Array, v: Array, w: Array = None) -> Array:
    def dot(a: Array, b: Array) -> Array:
        return np.sum(_weighted(a * b, w), axis=-1)

    return 1 - dot(u, v) / (np.sqrt(dot(u, u)) * np.sqrt(dot(v, v)))


def _correlation(u: Array, v: Array, w: Array = None) -> Array:
    u, v = (x - np.average(x, -1, w, keepdims=True) for x in (u, v))
    return _cosine(u, v, w)


_METRICS: dict[str, Function] = {
    name: formula
    for names, formula in {
        "euclidean euclid eu e minkowski mi m pnorm": _minkowski,
        "sqeuclidean sqeuclid sqe": lambda u, v, w=None: np.sum(_weighted((u - v) ** 2, w), axis=-1),
        "cityblock cblock cb c": lambda u, v, w=None: np.sum(_weighted(np.abs(u - v), w), axis=-1),
        "chebyshev chebychev cheby cheb ch": lambda u, v, w=None: _minkowski(u, v, w, math.inf),
        "cosine cos": _cosine,
        "correlation co": _correlation,
    }.items()
    for name in names.split()
}


def _distances(func: Function, pairs: Function, points: list[Any], metric: Any, out: Any, options: Any) -> Array:
    """`pairs(*points)` gives the two ends of each distance."""

    def expression(ans: Array, *arrays: Array, **options: Any) -> Array:
        if not moving_arrays((*arrays, *options.values())):
            return None
        formula = _METRICS.get(metric.lower()) if isinstance(metric, str) else None
        if formula is None:
            raise NoRuleError(f"The metric {metric!r} has no derivative. Write it with NumPy, on XA[:, None] and XB.")
        if options.get("w") is not None:
            options["w"] = as_array(options["w"])
        return formula(*pairs(*arrays), **options)

    distances = evaluated(lambda *a, **k: func(*a, metric, **k), expression, *map(as_array, points), **options)
    if out is None:
        return distances
    out[...] = distances
    return out


@twin(scipy.spatial.distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> Array:
    """With derivatives in the points and in `w`, for Minkowski's metrics, `sqeuclidean`, `cosine` and `correlation`."""
    return _distances(_cdist, lambda a, b: (a[:, None], b), [XA, XB], metric, out, kwargs)


@twin(scipy.spatial.distance.pdist)
def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> Array:
    """With the derivatives that `cdist` has."""
    return _distances(_pdist, lambda x: [x[i] for i in np.triu_indices(len(x), 1)], [X], metric, out, kwargs)


@twin(scipy.spatial.distance.squareform)
def squareform(X: Any, force: str = "no", checks: bool = True) -> Array:
    """Of a matrix, only the entries above the diagonal have a derivative."""

    def expression(ans: Array, x: Array, *options: Any) -> Array:
        if x.ndim == 2:
            return x[np.triu_indices(len(x), 1)]
        return np.concatenate([np.zeros(1), x])[scipy.spatial.distance.squareform(1 + np.arange(len(x)))]

    return evaluated(_squareform, expression, as_array(X), force, checks)
