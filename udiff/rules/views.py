"""Functions that return views, as they do in NumPy."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from udiff.boxes import Array, Function, Shape, hollow, innermost, is_complex
from udiff.rules.kinds import Composite, Reused, Step, View, composite, named, register, view
from udiff.tangents import Tangent


def indexing(key: Any, shape: Shape) -> Step:
    return Step(
        lambda a: a[key],
        lambda tangent: tangent.index(key, shape),
        True,
        True,
        False,
        key if type(key) is tuple else (key,),
    )


def _order_of(a: Array, order: Any) -> str:
    order = (order or "C").upper()
    if order == "A":
        return "F" if np.isfortran(np.asarray(innermost(a))) else "C"
    return str(order)


@view(np.reshape)
def _reshape(a: Array, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None) -> Step:
    shape = hollow(a.shape).reshape(newshape if shape is None else shape, order=order).shape
    if copy is False:
        np.reshape(innermost(a), shape, order, copy=False)
    if _order_of(a, order) == "F":
        backward, forward = range(a.ndim)[::-1], range(len(shape))[::-1]
        return Step(
            lambda a: a.transpose(tuple(backward)).reshape(shape[::-1]).transpose(tuple(forward)), may_copy=True
        )
    if copy:
        return Step(lambda a: a.reshape(shape).copy(), lambda tangent: tangent.reshape(shape), may_copy=True)
    return Step(lambda a: a.reshape(shape), may_copy=a.ndim > 1)


@composite(np.ravel, always=True)
def _ravel(a: Array, order: Any = "C") -> Array:
    layout, order = innermost(a), _order_of(a, order)
    if order == "K":
        strides = getattr(layout, "strides", (0,) * a.ndim)
        return np.ravel(np.transpose(a, sorted(range(a.ndim), key=lambda axis: -abs(strides[axis]))))
    flat = np.reshape(a, -1, order=order)
    return flat.copy() if isinstance(layout, np.ndarray) and not layout.flags[order] else flat


def _reshaping(func: Function) -> View:
    def step(a: Array, *args: Any, **kwargs: Any) -> Step:
        shape = func(hollow(a.shape), *args, **kwargs).shape
        return Step(lambda a: a.reshape(shape))

    return View(step)


def _transposing(func: Function) -> View:
    def step(a: Array, *args: Any, **kwargs: Any) -> Step:
        axes = func(hollow(tuple(range(a.ndim))), *args, **kwargs).shape
        return Step(lambda a: a.transpose(axes))

    return View(step)


def _windowing(func: Function) -> View:
    def step(a: Array, *args: Any, **kwargs: Any) -> Step:
        def pick(a: Array) -> Array:
            return func(a, *args, **kwargs)

        shape = pick(np.broadcast_to(0, a.shape)).shape
        return Step(pick, lambda tangent: tangent.move(pick, shape), writeable=False)

    return View(step)


def _at_least(func: Function) -> Composite:
    def padded(*arrays: Array) -> Any:
        results = tuple(a if (shape := func(hollow(a.shape)).shape) == a.shape else a.reshape(shape) for a in arrays)
        return results[0] if len(results) == 1 else results

    return Composite(padded, always=True)


for _func in named("squeeze expand_dims"):
    register(_reshaping(_func), _func)
for _func in [*named("transpose swapaxes moveaxis rollaxis matrix_transpose"), np.linalg.matrix_transpose]:
    register(_transposing(_func), _func)
for _func in (np.diagonal, np.linalg.diagonal, sliding_window_view):
    register(_windowing(_func), _func)
for _func in named("atleast_1d atleast_2d atleast_3d"):
    register(_at_least(_func), _func)
register(Reused(always=True), *named("array_split split hsplit vsplit dsplit unstack fliplr flipud rot90 meshgrid"))


@view(np.broadcast_to)
def _broadcast_to(array: Array, shape: Any, subok: bool = False) -> Step:
    shape = np.broadcast_to(hollow(array.shape), shape).shape
    return Step(lambda a: np.broadcast_to(a, shape), lambda tangent: tangent.broadcast_to(shape), writeable=False)


@composite(np.broadcast_arrays, always=True)
def _broadcast_arrays(*arrays: Array, subok: bool = False) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else np.broadcast_to(a, shape) for a in arrays)


@composite(np.flip, always=True)
def _flip(m: Array, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if a in axes else 1) for a in range(m.ndim))]


@view(np.real)
def _real(val: Array) -> Step:
    return _component(np.real) if is_complex(val) else Step(lambda a: a)


@view(np.imag)
def _imag(val: Array) -> Step:
    if is_complex(val):
        return _component(np.imag)
    return Step(lambda a: np.zeros(a.shape, a.dtype)[()], lambda tangent: None, writeable=False, by_position=False)


def _component(part: Function) -> Step:
    return Step(part, operator.attrgetter(part.__name__), by_position=False)


def along(axis: int, ndim: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to one axis."""
    return (*(slice(None),) * normalize_axis_index(axis, ndim), key)


def moved(tangent: Tangent, source: Any, destination: Any) -> Tangent:
    """`np.moveaxis` for a tangent."""
    return tangent.transpose(np.moveaxis(hollow(tuple(range(tangent.ndim))), source, destination).shape)
