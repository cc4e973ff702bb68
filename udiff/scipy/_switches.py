"""Switches: the operations by which a value with a derivative picks one smooth piece of a function."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np

from udiff.array import levels
from udiff.array.dispatch import Args, Keywords, mapped, top_level, watchers
from udiff.array.state import Carrier
from udiff.boxes import Array, Box, Function, as_array, frozen, is_complex, value_of
from udiff.rules.creation import converted
from udiff.rules.kinds import Composite, Reused, named, rules

_STRIDE = 11  # it shares no factor with any method's number of stages

Reading = tuple[Array, Array]
"""`(gauge, piece)`: the piece changes where the gauge, which is continuous, passes a fixed level."""


def _signed(gauge: Array) -> Reading:
    return gauge, np.sign(value_of(gauge))


def _stepped(gauge: Array, step: Function) -> Reading:
    return gauge, step(value_of(gauge))


def _across_cut(real: Array, imag: Array) -> Reading:
    """The negative real axis, where an angle wraps around."""
    imag = imag + np.zeros(np.shape(real))
    return imag, (value_of(real) < 0) & np.signbit(value_of(imag))


def among(x: Array, knots: Array, period: Any = None) -> Reading:
    """Which interval between the knots holds `x`."""
    knots = np.sort(knots if period is None else knots % period)
    if period is not None:
        x, knots = x % period, np.concatenate([knots[-1:] - period, knots, knots[:1] + period])
    piece = np.searchsorted(value_of(knots), value_of(x))
    below, above = (knots[np.clip(i, 0, len(knots) - 1)] for i in (piece - 1, piece))
    return x - np.where(value_of(x - below) < value_of(above - x), below, above), piece


def _interpolated(x: Array, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Reading:
    return among(x, as_array(xp), period)


def _extreme(pick: np.ufunc) -> Function:
    def read(a: Array, axis: Any = None, *_: Any, **__: Any) -> Reading:
        return _stepped(a - pick.reduce(a, axis, keepdims=True), lambda lead: lead == 0)

    return read


def _ordered(a: Array, *_: Any, **__: Any) -> Reading:
    order = np.argsort(value_of(a), None, kind="stable")
    return np.diff(a.reshape(-1)[order]), order[:-1]


def _closeness(a: Array, b: Array, rtol: Any = 1e-5, atol: Any = 1e-8, *_: Any, **__: Any) -> Reading:
    return _signed(abs(a - b) - atol - rtol * abs(b))


def _truncated(x: Array, *_: Any, **__: Any) -> Reading:
    return _stepped(x, lambda x: np.floor(x) + np.ceil(x))


def _are_real(*args: Any, **kwargs: Any) -> bool:
    return not any(map(is_complex, args))


class Reader(NamedTuple):
    """How one function is read as a switch. `read` and `applies` take that function's arguments."""

    deciding: int  # how many of the first arguments pick the piece
    read: Function
    applies: Function = _are_real


_BRANCH_CUT = Reader(1, lambda z, *_, **__: _across_cut(z.real, z.imag), lambda z, *_, **__: is_complex(z))
readers: dict[Any, Reader] = {
    func: reader
    for names, reader in {
        "less less_equal greater greater_equal maximum minimum fmax fmin": Reader(2, lambda x, y, **_: _signed(x - y)),
        "sign signbit heaviside absolute fabs": Reader(1, lambda x, *_, **__: _signed(x)),
        "copysign": Reader(2, lambda x, y, **_: _signed(np.stack(np.broadcast_arrays(x, y)))),
        "floor ceil trunc fix modf": Reader(1, _truncated),
        "rint round around": Reader(1, lambda a, decimals=0, *_, **__: _stepped(a * 10.0**decimals, np.rint)),
        "floor_divide remainder fmod": Reader(2, lambda x, y, **_: _stepped(x / y, np.floor)),
        "frexp": Reader(1, lambda x, **_: _stepped(x, lambda x: np.frexp(x)[1])),
        "isclose allclose": Reader(2, _closeness),
        "arctan": Reader(1, lambda x, **_: _signed(np.sin(2 * np.arctan(x)))),  # it jumps where `x` has a pole
        "arctan2": Reader(2, lambda y, x, **_: _across_cut(x, y)),
        "angle log log2 log10 sqrt power": _BRANCH_CUT,
        "searchsorted": Reader(2, lambda a, v, *_, **__: among(v, a)),
        "digitize": Reader(2, lambda x, bins, *_, **__: among(x, bins)),
        "interp": Reader(2, _interpolated),
        "max amax nanmax argmax nanargmax": Reader(1, _extreme(np.fmax)),
        "min amin nanmin argmin nanargmin": Reader(1, _extreme(np.fmin)),
        "sort argsort partition argpartition median quantile percentile": Reader(1, _ordered),
    }.items()
    for func in named(names)
}
readers[converted] = Reader(1, _truncated, lambda a, dtype, *_: np.dtype(dtype).kind in "iu" and _are_real(a))


class Switch(NamedTuple):
    func: Function
    args: Args
    kwargs: Keywords

    @property
    def deciding(self) -> Args:
        return (*self.args[: readers[self.func].deciding], *self.kwargs.values())

    def read(self) -> Reading:
        count, read, _ = readers[self.func]
        gauge, piece = read(*map(as_array, self.args[:count]), *self.args[count:], **self.kwargs)
        return as_array(gauge), np.asarray(piece)

    def has_derivative(self) -> bool:
        """Asked after the call, so that derivatives which the function takes for itself do not count."""
        found: list[bool] = []
        mapped(lambda x: found.append(isinstance(x, Carrier) and x._has_derivative()), self.deciding)
        return any(found)


def _is_switch(func: Function, args: Args, kwargs: Keywords) -> bool:
    if func not in readers or not top_level(Switch(func, args, kwargs).deciding):
        return False
    return readers[func].applies(*args, **kwargs)


def _kept(item: Any) -> Any:
    if type(item) is np.ndarray and item.dtype.kind == "O":
        item = as_array(item)
    return frozen(item) if isinstance(item, (Box, np.ndarray)) else item


def recorded(func: Function, *args: Any) -> tuple[Any, list[Switch]]:
    """`func(*args)`, and the switches that it passed."""
    switches: list[Switch] = []
    thread, is_in_rule = threading.get_ident(), False

    def watcher(proceed: Function, func: Function, args: Args, kwargs: Keywords) -> Any:
        nonlocal is_in_rule
        if is_in_rule or threading.get_ident() != thread:
            return proceed(func, args, kwargs)
        is_in_rule = True
        try:
            if _is_switch(func, args, kwargs):
                options = {name: mapped(_kept, x) for name, x in kwargs.items() if name != "out"}
                switches.append(Switch(func, mapped(_kept, args), options))
            else:  # a function that is written with others may hold switches
                is_in_rule = not isinstance(rules.get(func), (Composite, Reused))
            return proceed(func, args, kwargs)
        finally:
            is_in_rule = False

    watchers.append(watcher)
    try:
        result = func(*args)
    finally:
        watchers.remove(watcher)
    return result, [switch for switch in switches if switch.has_derivative()]


class Lookout:
    """Notes whether a solver's callback has switches at all, so that smooth problems are spared the search."""

    def __init__(self) -> None:
        has_seen = False  # `jit` would take an attribute for state that the callback reads

        def look(func: Function, *args: Any) -> Any:
            nonlocal has_seen
            if has_seen:
                return func(*args)
            result, switches = recorded(func, *args)
            has_seen = bool(switches)
            return result

        self.look, self.has_seen = look, lambda: has_seen

    def sampling(self, func: Function) -> Function:
        """`func`, whose first call is recorded and then a sample: that is slow, and a jump draws many calls."""
        if len(levels._open) == 1 and not levels.variables:  # nothing is being differentiated
            return func
        count = -1

        def sampled(*args: Any) -> Any:
            nonlocal count
            count += 1
            return func(*args) if count % _STRIDE else self.look(func, *args)

        return sampled
