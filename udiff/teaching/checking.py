"""`check`: a derivative against differences, with the likely cause of a mismatch."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from udiff.boxes import Function
from udiff.errors import HiddenSlopeError
from udiff.teaching import causes
from udiff.teaching.arguments import inputs_of
from udiff.teaching.comparing import Comparison, Mismatch
from udiff.teaching.formulas import short_name
from udiff.teaching.nans import debug_nans
from udiff.teaching.watching import Operation, Place, watching
from udiff.transforms.forward import Argnums

_SHORTCUT = "Give that branch the right slope too, with the first terms of a Taylor series.\n"


@dataclass(frozen=True, repr=False)
class Agreement:
    """What `check` returns: the shape of the Jacobian that passed."""

    shape: tuple[int, int]

    def __repr__(self) -> str:
        return f"The {self.shape[0]:,} x {self.shape[1]:,} Jacobian agrees with differences."


def check(
    f: Function, *args: Any, argnums: Argnums | None = None, rtol: float = 1e-6, atol: float = 0.0, **kwargs: Any
) -> Agreement:
    """Compare the Jacobian of `f` at `args` with extrapolated differences from both sides.

    To check second derivatives, check `udiff.jacobian(f)`.

    Parameters
    ----------
    argnums
        The positions of the arguments to differentiate in. By default those that hold floats,
        or those that hold integers if none does.
    rtol, atol
        An entry may be off by `atol + rtol * abs(entry)`, plus the error of the differences.

    Raises
    ------
    AssertionError
        On a mismatch. The message names the worst entry and the likely cause, with its line:
        a wrong custom rule, a kink, or a shortcut branch.
    """
    comparison = Comparison(inputs_of(f, args, kwargs, argnums, "check"), rtol, atol)
    _differentiate(comparison)
    with np.errstate(all="ignore"):
        complaint = _not_finite(comparison) or _mismatch(comparison)
    if complaint:
        raise AssertionError(complaint)
    return Agreement(comparison.jacobian.shape)


def _differentiate(comparison: Comparison) -> None:
    places: list[Place] = []

    def note(operation: Operation) -> Any:
        places[:] = [operation.place]
        return operation.run()

    try:
        comparison.differentiate()
    except HiddenSlopeError as error:
        # Only now with a watcher, so that what passes has run as it does for the user.
        with contextlib.suppress(HiddenSlopeError), watching(note):
            comparison.differentiate()
        raise AssertionError(
            f"There is no derivative to compare.\nLikely cause: a shortcut branch that holds at this one point and "
            f"hides the slope.\n{_SHORTCUT}The test is on {places[0]}"
        ) from error


def _not_finite(comparison: Comparison) -> str | None:
    entries = comparison.jacobian.tocoo()
    if (lost := np.flatnonzero(~np.isfinite(comparison.base))).size:
        headline = f"{comparison.output_name(int(lost[0]))} is {comparison.base[lost[0]]}, so it has no derivative."
    elif (lost := np.flatnonzero(~np.isfinite(entries.data))).size:
        name = comparison.entry_name(entries.row[lost[0]], entries.col[lost[0]])
        headline = f"{name} is {entries.data[lost[0]]}, which differences cannot confirm."
    else:
        return None
    try:
        with debug_nans():
            comparison.differentiate()
    except FloatingPointError as error:
        return f"{headline}\n{error}"
    return f"{headline}\nLikely cause: an overflow, a pole, or a vertical tangent such as that of sqrt at 0."


def _mismatch(comparison: Comparison) -> str | None:
    columns = np.arange(comparison.point.size)
    if not (columns.size and comparison.base.size):
        return None
    once, again = comparison.values(comparison.point), comparison.values(comparison.point)
    if np.any(abs(once - again) > comparison.eps**0.6 * comparison.size()):
        return "The function gives other values each time it is called. Fix its random seed or its state."
    worst = comparison.mismatch(columns)
    if not (worst and worst.sides_differ):
        for mismatch, sides in comparison.wide_mismatches(columns):
            if where := causes.shortcut(comparison, mismatch, sides):
                return (
                    f"{_headline(comparison, mismatch)}\nLikely cause: a shortcut branch that runs only near this "
                    f"point, and hides the slope.\n{_SHORTCUT}{where}"
                )
    return f"{_headline(comparison, worst)}\nLikely cause: {_cause(comparison, worst)}" if worst else None


def _headline(comparison: Comparison, mismatch: Mismatch) -> str:
    left, right = mismatch.left + 0.0, mismatch.right + 0.0
    if mismatch.is_unsettled:
        found = "do not settle"
    elif math.isnan(left) and math.isnan(right):
        found = "find no value on either side"
    elif mismatch.sides_differ:
        found = f"give {_rounded(left, mismatch)} from the left and {_rounded(right, mismatch)} from the right"
    else:
        found = f"give {_rounded(np.fmax(left, right), mismatch)}"
    return (
        f"{comparison.entry_name(mismatch.row, mismatch.column)} is {mismatch.claimed + 0.0:.8g}, but differences "
        f"{found}, at {comparison.input_name(mismatch.column)} = {comparison.point[mismatch.column]:.8g}."
    )


def _rounded(slope: float, mismatch: Mismatch) -> str:
    return f"{slope:.8g}" if abs(slope) > mismatch.error else "0"


def _cause(comparison: Comparison, mismatch: Mismatch) -> str:
    if mismatch.is_corner:
        what = "a jump" if mismatch.is_unsettled else "a kink"
        advice = "There is no derivative here, so udiff follows a convention. Check at another point."
        if seen := causes.corner(comparison, mismatch):
            return f"{what}. {advice}\nIt comes from {short_name(seen.func)} on {seen.place}"
        if not mismatch.is_unsettled:
            return f"{what}. {advice}"
    if rule := causes.wrong_rule(comparison):
        return rule
    if mismatch.is_unsettled:
        return "noise in the function, as from float32 or a solver's tolerance. Tighten that, or pass atol."
    if math.isnan(mismatch.left) and math.isnan(mismatch.right):
        return "the function is NaN or raises when this input moves alone. Check it in unconstrained parameters."
    if mismatch.gap < 0.01 * abs(mismatch.claimed):
        return (
            "a solver's tolerance, since the gap is under 1%. Tighten that, or pass a larger rtol.\n"
            "With no solver, look for a small term that was cut with .value or stop_gradient."
        )
    return (
        "a derivative that was cut with .value or stop_gradient, or an iteration that stops before its derivative "
        "has converged.\nIf the function has neither, the fault is udiff's: please report it."
    )
