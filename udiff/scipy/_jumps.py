"""The search along a solver's path for a jump whose place moves, which differentiating the path would miss.

Between two points whose switches differ, it closes in on each flip. A flip matters if its place
moves at some level of differentiation, and what that level differentiates jumps there: the value,
or for a higher derivative a lower one.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, as_array, frozen, quiet, value_of
from udiff.errors import HiddenSlopeError
from udiff.rules.kinds import name_of
from udiff.scipy._layout import Layout
from udiff.scipy._switches import recorded

_BRACKET = 2.0**-48  # of a flip, relative to its place
_NEAR = 8.0  # in brackets; `sign` flips twice, and this lies beyond both
_FAR = 2.0**15, 2.0**22  # in brackets; the least is for a short path that lies far from zero
_SHRINKAGE = 0.1  # of a continuous function's change from far to near, be it as steep as a fourth root
_ROUNDING, _TREMOR = 1e-9, 1e-12
_FALSE_FLIPS = 3  # of one switch between two places; one that tests rounding errors would flip without end


class _Probe:
    """The function and its switches at one point of the path."""

    def __init__(self, f: Function, place: float, point: Array) -> None:
        value, switches = recorded(f, point)
        self.place, self.point, self.value = place, point, frozen(as_array(value))
        readings = [quiet().run(switch.read) for switch in switches]
        self.gauges, self.pieces = [gauge for gauge, _ in readings], [piece for _, piece in readings]
        self.route = [(switch.func, piece.shape) for switch, piece in zip(switches, self.pieces, strict=True)]

    def flips(self, other: _Probe) -> Iterator[tuple[int, Array]]:
        """The switches that differ, and in which elements. That is None where the routes part."""
        for i, (own, others) in enumerate(itertools.zip_longest(self.route, other.route)):
            if own != others:
                yield i, None
                return
            a, b = self.pieces[i], other.pieces[i]
            if (flipped := (a != b) & (a == a) & (b == b)).any():
                yield i, flipped


class Search:
    """Looks at `f(path(place))`, where `path` gives plain numbers and `f` brings in the derivatives."""

    def __init__(self, f: Function, path: Function, places: Sequence[float]) -> None:
        self._f, self._path, self._places, self._layout = f, path, sorted(places), Layout()

    def refuse_jumps(self, subject: str, advice: str, named: Sequence[float] = ()) -> list[float]:
        """Raise at the first jump that moves, unless it is at one of the `named` places.

        The result is the places of the harmless kinks, at which only the highest derivatives jump.
        """
        kinks = []
        for left, right in itertools.pairwise(map(self._probe, self._places)):
            width, false_flips = right.place - left.place, collections.Counter[int]()
            while flip := self._first_flip(left, right, false_flips):
                low, left = self._bracket(left, right, flip, false_flips, width)
                if any(abs(place - low.place) <= _ROUNDING * max(abs(place), width) for place in named):
                    continue
                for func, moves, jumps in self._crossings(low, left, false_flips):
                    if any(np.delete(moves, 0, axis).any() and jumps.take(0, axis).any() for axis in range(moves.ndim)):
                        what = f"{'jump' if jumps.flat[0] else 'kink'} (from {name_of(func)})"
                        raise HiddenSlopeError(
                            f"{subject.format(what, left.place)}. The derivative would miss that. {advice}"
                        )
                    if jumps.any() and not jumps.flat[0]:
                        kinks.append(left.place)
        return kinks

    def _probe(self, place: float) -> _Probe:
        return _Probe(self._f, place, self._path(place))

    @staticmethod
    def _first_flip(low: _Probe, high: _Probe, false_flips: Any) -> tuple[int, Array] | None:
        return next((flip for flip in low.flips(high) if false_flips[flip[0]] < _FALSE_FLIPS), None)

    def _bracket(self, low: _Probe, high: _Probe, flip: Any, false_flips: Any, width: float) -> tuple[_Probe, _Probe]:
        """Close in on a flip by secants on its gauge, each pushed past the zero, and by halving."""
        least, first = _BRACKET * max(abs(low.place), abs(high.place), width), high.place - low.place
        for step in itertools.count(1):
            span, fraction = high.place - low.place, 0.5
            if span <= least:
                break
            if step % 5 and flip[1] is not None:
                a, b = (np.asarray(value_of(probe.gauges[flip[0]]))[flip[1]] for probe in (low, high))
                secant = quiet().run(lambda a, b: np.min(a / (a - b)), a, b)
                if 0 <= secant <= 1:
                    fraction = secant + (0.5 - secant) * max(0.1 * span / first, 0.9 * least / span)
            middle = self._probe(float(low.place + fraction * span))
            if earlier := self._first_flip(low, middle, false_flips):
                high, flip = middle, earlier
            elif later := self._first_flip(middle, high, false_flips):
                low, flip = middle, later
            else:  # NaN differs from neither side
                low = middle
                break
        return low, high

    def _beyond(self, probe: _Probe, other: _Probe, brackets: float) -> _Probe:
        """A step away from `other`, in a straight line: the path itself may not move by more than rounding."""
        step = probe.place - other.place
        brackets = min(brackets, (self._places[-1 if step > 0 else 0] - probe.place) / step)
        return _Probe(self._f, probe.place + brackets * step, probe.point + brackets * (probe.point - other.point))

    def _shaken(self, probe: _Probe) -> _Probe:
        """A point a few rounding errors away on the same piece. It shows the noise in a slope whose terms cancel."""
        if np.size(probe.point) == 1:
            return probe
        tremor = _TREMOR * np.sin(np.arange(probe.point.size)).reshape(probe.point.shape)
        shaken = _Probe(self._f, probe.place, probe.point * (1 + tremor))
        return probe if any(probe.flips(shaken)) else shaken

    def _crossings(self, low: _Probe, high: _Probe, false_flips: Any) -> Iterator[tuple[Function, Array, Array]]:
        """Each switch that flips between adjacent probes, with the rows in which its place moves and `f` jumps."""
        far = float(np.clip(1e-8 * (self._places[-1] - self._places[0]) / (high.place - low.place), *_FAR))
        probes = [self._beyond(low, high, brackets) for brackets in (far, _NEAR)]
        probes += [self._beyond(high, low, brackets) for brackets in (_NEAR, far)]
        shaken = self._shaken(probes[-1])
        for i, flipped in low.flips(high):
            if flipped is None:
                false_flips[i] += 1
                continue
            nearest = zip(probes, (low, low, high, high), strict=True)
            gauges = [
                (probe if probe.route[: i + 1] == low.route[: i + 1] else near).gauges[i] for probe, near in nearest
            ]
            values, gauge = self._layout.settled(lambda gauges=gauges: self._packed([*probes, shaken], gauges))
            gauge = gauge[:, :, flipped]
            # A gauge that jumps was flipped by something before it, and one that is level by rounding.
            is_crossing = ~quiet().run(_jumps, gauge[:, 0]) & (quiet().run(_change_outside, gauge[:, 0]) > 0)
            false_flips[i] += not is_crossing.any()
            moves = quiet().run(_stays_clear_of_zero, gauge)[:, is_crossing].any(axis=1).reshape(self._layout.shape)
            jumps = quiet().run(lambda v: _jumps(v, abs(v[4] - v[3])), values).any(axis=1).reshape(self._layout.shape)
            yield low.route[i][0], moves, jumps

    def _packed(self, probes: list[_Probe], gauges: list[Array]) -> tuple[Array, Array]:
        values = [self._layout.pack(probe.value.reshape(-1)) for probe in probes]
        return np.array(values, complex), np.array([self._layout.pack(gauge) for gauge in gauges])


def _change_outside(samples: Array) -> Array:
    """`samples` are taken far before a flip, just before, just after and far after."""
    return np.nan_to_num(abs(samples[0] - samples[1])) + np.nan_to_num(abs(samples[3] - samples[2]))


def _jumps(samples: Array, noise: Array = 0.0) -> Array:
    return abs(samples[2] - samples[1]) > _SHRINKAGE * _change_outside(samples) + _ROUNDING * abs(samples[1]) + noise


def _stays_clear_of_zero(samples: Array) -> Array:
    return np.maximum(abs(samples[1]), abs(samples[2])) > _SHRINKAGE * _change_outside(samples)
