"""Finite differences that know their own error, to judge a claimed derivative by."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Vector = np.ndarray
Line = Callable[[float], Vector]
"""The outputs of a function after a step of the given length along some direction."""

_RATIO, _STEPS, _ORDER = 4.0, 15, 4
_SAFETY = 8  # an estimate of an error can be too small by chance


class Extrapolation:
    """Richardson's tableau for quotients whose error is a series in `step ** power`."""

    def __init__(self, ratio: float, power: int = 1) -> None:
        self.growth = ratio**power
        self.row: list[Vector] = []

    def refined(self, quotient: Vector) -> tuple[Vector, Vector]:
        """The best estimate so far from the next shorter step, and its error."""
        before, self.row = self.row, [quotient]
        best, error = quotient, np.full(quotient.shape, np.inf)
        for k, earlier in enumerate(before[:_ORDER], 1):
            self.row.append(self.row[-1] + (self.row[-1] - earlier) / (self.growth**k - 1))
            if k < len(before):  # three steps must agree, since two can by chance
                change = np.maximum(abs(self.row[k] - earlier), abs(self.row[k] - before[k]))
                best, error = np.where(change < error, self.row[k], best), np.fmin(change, error)
        return best, error


@dataclass
class Side:
    """What steps to one side say about each output."""

    slope: Vector
    error: Vector
    is_refuted: Vector
    is_unsettled: Vector  # as at a jump
    is_faint: Vector  # the outputs change too little for these steps to show anything
    is_defined: Vector

    @property
    def fails(self) -> Vector:
        return self.is_refuted | self.is_unsettled


def one_sided(line: Line, base: Vector, claimed: Vector, size: Vector, rtol: float, atol: float, eps: float) -> Side:
    """Shorten the step until every claimed slope is confirmed. Outputs are rounded to `eps * size`."""
    tableau, shape = Extrapolation(_RATIO), base.shape
    slope, error = np.full(shape, np.nan), np.full(shape, np.inf)
    is_confirmed, has_moved, first = np.zeros(shape, bool), np.zeros(shape, bool), np.full(shape, np.nan)
    longest = 2.0**-7 if eps < 1e-10 else 2.0**-3
    telling = max(1e-3, eps**0.25)  # an error below this share of the slope still tells something
    for k in range(_STEPS):
        step = longest / _RATIO**k
        quotient = (line(step) - base) / step
        first = np.where(np.isfinite(first), first, abs(quotient))
        floor = atol + eps**0.6 * size + 1e-3 * rtol * first
        estimate, spread = tableau.refined(quotient)
        spread = spread + eps * size / step
        tolerance = rtol * abs(claimed) + floor
        agrees = (abs(estimate - claimed) <= tolerance) & (spread <= tolerance) & ~is_confirmed
        # Once rounding swallows the step the quotients are all zero, which only looks like convergence.
        is_better = (spread < error) & ~(has_moved & (quotient == 0)) & ~is_confirmed
        slope, error = np.where(agrees | is_better, estimate, slope), np.where(agrees | is_better, spread, error)
        is_confirmed |= agrees
        has_moved |= np.isfinite(quotient) & (quotient != 0)
        if is_confirmed.all():
            break
    is_defined = np.isfinite(first)
    is_settled = error <= telling * np.maximum(abs(claimed), first) + floor
    # An output that cancels to nearly zero carries the rounding of larger numbers, as the other outputs may be.
    is_dust = ~(error < 1e-6 * abs(slope)) & (np.maximum(abs(claimed), first) <= eps**0.6 * size.max())
    is_open = is_defined & ~is_confirmed & ~is_dust
    is_refuted = is_open & is_settled & (abs(slope - claimed) > tolerance + _SAFETY * error)
    is_faint = np.maximum(abs(claimed), abs(slope)) * telling < eps**0.6 * size
    return Side(slope, error, is_refuted, is_open & ~is_settled, is_faint, is_defined)


WIDE_STEPS = [2.0**-k for k in range(4, 10)]


def wide(line: Line, base: Vector) -> list[tuple[Vector, Vector, tuple[int, ...]]]:
    """Slopes and errors from long steps only, which pass over a narrow branch; and the sides that each used."""
    right, left, central, middle = Extrapolation(2), Extrapolation(2), Extrapolation(2, 2), Extrapolation(2, 2)
    for step in WIDE_STEPS:
        ahead, behind = line(step), line(-step)
        forward, backward = right.refined((ahead - base) / step), left.refined((base - behind) / step)
        (slope, error), (level, _) = (
            central.refined((ahead - behind) / (2 * step)),
            middle.refined((ahead + behind) / 2),
        )
    # A narrow peak is no shortcut: the function there is far from the curve around it.
    error = np.where(abs(level - base) <= abs(slope) * step, error, np.inf)
    return [(slope, error, (1, -1)), (*forward, (1,)), (*backward, (-1,))]
