"""Why a derivative and differences disagree, found by watching the function run at nearby points."""

from __future__ import annotations

import collections
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from udiff.array.dispatch import mapped
from udiff.array.state import Carrier
from udiff.boxes import Function, frozen, value_of
from udiff.doors.custom import Custom
from udiff.rules import kinds
from udiff.rules.callbacks import CallsBack
from udiff.teaching.arguments import Inputs
from udiff.teaching.comparing import Comparison, Mismatch
from udiff.teaching.differences import WIDE_STEPS
from udiff.teaching.formulas import short_name
from udiff.teaching.pictures import brief
from udiff.teaching.watching import Operation, Place, leaves, watching

_CALLS = 3  # of each custom rule from each line are checked alone
_NEAR = 2.0**-20


@dataclass
class Seen:
    func: Function
    place: Place
    value: np.ndarray


def _run(comparison: Comparison, column: int, step: float) -> list[Seen]:
    """The results of all operations, in order, with one input moved by `step`."""
    seen, point = [], comparison.point.copy()
    point[column] += step

    def note(operation: Operation) -> Any:
        result = operation.run(watched=isinstance(kinds.find(operation.func), CallsBack))
        for value in map(value_of, leaves(result)):
            if isinstance(value, (np.ndarray, np.generic, bool)) and np.result_type(value).kind in "fciub":
                seen.append(Seen(operation.func, operation.place, np.array(value)))
        return result

    with watching(note):
        comparison.values(point)
    return seen


def _flips(here: list[Seen], there: list[Seen]) -> tuple[list[Place], Place | None]:
    """The tests that come out otherwise in two runs, and where the runs part, if they do."""
    flips: list[Place] = []
    for a, b in itertools.zip_longest(here, there):
        if not (a and b and a.place == b.place):
            return flips, (b or a).place
        if a.value.dtype == bool and not np.array_equal(a.value, b.value):
            flips.append(a.place)
    return flips, None


def shortcut(comparison: Comparison, mismatch: Mismatch, sides: tuple[int, ...]) -> str | None:
    """Where the code takes one way at the point, and another a short way off on each of `sides`."""
    here, step = _run(comparison, mismatch.column, 0.0), WIDE_STEPS[-1] * mismatch.scale
    flips, forks = zip(*[_flips(here, _run(comparison, mismatch.column, s * step)) for s in sides], strict=True)
    for place in flips[0]:
        if all(place.line in [other.line for other in others] for others in flips):
            return f"The test is on {place}"
    # A test of x.value is no operation, and shows only in what runs after it.
    return f"The test comes just before {forks[0]}" if all(forks) else None


def corner(comparison: Comparison, mismatch: Mismatch) -> Seen | None:
    """The first operation whose result is not smooth across the point."""
    step = _NEAR * mismatch.scale
    runs = [_run(comparison, mismatch.column, step * k) for k in (0, 1, -1, 1 / 16, -1 / 16)]
    for seen in zip(*runs, strict=False):
        if any(s.place != seen[0].place or s.value.shape != seen[0].value.shape for s in seen):
            return None
        centre, ahead, behind, just_ahead, just_behind = (s.value * 1.0 for s in seen)
        # A smooth result bends 256 times less over the shorter step, a kink 16 times less, a jump no less.
        bend, near_bend = abs(ahead + behind - 2 * centre), abs(just_ahead + just_behind - 2 * centre)
        is_sharp = (near_bend > bend / 64) & (near_bend > 1e-12 * abs(centre) + 1e-3 * abs(just_ahead - just_behind))
        if np.any(is_sharp | (just_ahead != just_behind if seen[0].value.dtype.kind in "biu" else False)):
            return seen[0]
    return None


def wrong_rule(comparison: Comparison) -> str | None:
    """The first custom rule that fails when it is checked alone, at the arguments that it was given."""
    calls: list[tuple[Operation, Any, list[int]]] = []
    counts = collections.Counter[Any]()

    def note(operation: Operation) -> Any:
        rule = kinds.find(operation.func)
        moving = [i for i, x in enumerate(operation.args) if isinstance(x, Carrier) and x._is_moving()]
        if isinstance(rule, Custom) and moving and counts[operation.place] < _CALLS:
            counts[operation.place] += 1
            calls.append((operation, mapped(_snapshot, operation.args), moving))
        return operation.run(watched=isinstance(rule, CallsBack))

    with watching(note):
        comparison.differentiate()
    for operation, args, moving in calls:
        for i in moving:
            alone = Comparison(Inputs([args[i]], ["x"], _in_one(operation, args, i)), comparison.rtol, comparison.atol)
            alone.differentiate()
            if (worst := alone.mismatch(np.arange(alone.point.size))) and not worst.is_corner:
                return (
                    f"a wrong custom rule for {short_name(operation.func)}, in its argument {i}.\nAt "
                    f"{brief(args[i])} the rule gives the slope {worst.claimed:.6g} and differences give "
                    f"{np.fmax(worst.left, worst.right):.6g}.\nIt is called on {operation.place}"
                )
    return None


def _snapshot(x: Any) -> Any:
    return frozen(value_of(x)) if isinstance(x, (Carrier, np.ndarray)) else x


def _in_one(operation: Operation, args: Any, i: int) -> Function:
    return lambda leaves: operation.func(*args[:i], leaves[0], *args[i + 1 :], **operation.kwargs)
