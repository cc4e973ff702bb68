"""`quad`: the integral of each derivative of the integrand, and Leibniz's terms for what moves the ends."""

import functools
import itertools
import math
from typing import Any

import numpy as np
import scipy.integrate

from udiff.boxes import Array, Function, as_array, is_moving, quiet
from udiff.doors.backend import DiffArrayBackend
from udiff.errors import NoRuleError
from udiff.rules.equivalents import with_value
from udiff.scipy._callbacks import Watch, as_tuple, moving_arrays, numbers
from udiff.scipy._flow import advanced
from udiff.scipy._implicit import unconverged
from udiff.scipy._jumps import Search
from udiff.scipy._layout import Layout
from udiff.scipy._mirror import like, named_options

_TOLERANCE = 1.49e-8  # SciPy's default


@like(scipy.integrate.quad)
def quad(func: Any, a: Any, b: Any, args: Any = (), full_output: Any = 0, *more: Any, **named: Any) -> Any:
    """The integral has derivatives in `a`, `b`, `args` and whatever `func` closes over.

    If the integrand has a jump or a kink whose place moves, name that place in `points`. An error says
    when that is needed.
    """
    args, options, layout = as_tuple(args), named_options(scipy.integrate.quad, 5, more, named), Layout()
    plain = {name: numbers(option) for name, option in options.items()}
    watch = Watch(a, b, args, *options.values())
    low, high = numbers((a, b))
    is_python = callable(func) and not hasattr(func, "argtypes")  # SciPy calls ctypes functions its own way
    solve = functools.partial(scipy.integrate.quad, watch.plain(func) if is_python else func, low, high, numbers(args))
    value, error, *report = solve(True, **plain)
    if not watch.is_moving:
        # Only the form without full_output gives SciPy's warning.
        return (value, error, *report) if full_output else solve(0, **plain) if _complaint(report) else (value, error)
    points = [] if options.get("points") is None else list(options["points"])
    if not is_python or moving_arrays(options.get("wvar")):
        raise NoRuleError("quad has derivatives only for a Python function, and none in wvar. Write it out in Python.")
    if moving_arrays((a, b, points)) and (plain.get("weight") or (plain.get("complex_func") and high < low)):
        raise NoRuleError(
            "quad has no derivative in its limits with weight=, or with complex_func and b < a. "
            "Put the weight into the integrand, or swap the limits."
        )

    def integrand(x: Any) -> Array:
        return as_array(func(x, *args)).reshape(())

    visited: set[float] = set()

    @watch.lookout.sampling
    def sampled(x: float) -> Array:
        visited.add(x)
        return integrand(x)

    def rows(kinks: list[float]) -> Array:
        return layout.settled(lambda: _integrated(sampled, layout, (low, *kinks, high), value, plain))

    with DiffArrayBackend():
        layout.settled(lambda: layout.pack(0.0 if watch.example is None else watch.example))
        found, failure = None, None
        try:
            if complaint := _complaint(report):
                scipy.integrate.quad(lambda x: numbers(sampled(x)), low, high, (), True, **plain)  # for the search
                raise unconverged("quad", complaint)
            found = rows([])
        except RuntimeError as unsolved:
            failure = unsolved  # a jump is a cause with better advice, and a kink one with a cure
        kinks = _kinks(integrand, visited, low, high, points) if watch.lookout.has_seen() else []
        if kinks and not complaint and not (plain.get("weight") or "").startswith("alg"):
            found = rows(kinks)  # SciPy's estimate of the error can overlook the jump of a derivative
        elif failure:
            raise failure
        total = layout.unpack(found)
        direction = 1 if low <= high else -1
        inner = {float(numbers(point)): point for point in points if min(low, high) < numbers(point) < max(low, high)}
        edges = [(b, -direction, 1), (a, direction, -1)]
        edges += [(point, side, -side * direction) for point in inner.values() for side in (-1, 1)]
        for place, side, sign in edges:
            if moving_arrays(place) and math.isfinite(numbers(place)):
                inward, is_limit = side * min(abs(high - low), 1), numbers(place) in (low, high)
                total = total + sign * _swept(integrand, as_array(place), inward, is_limit, layout)
    total = with_value(total, np.asarray(value)[()]) if is_moving(total) else value
    return (total, error, *report) if full_output else (total, error)


def _kinks(integrand: Function, visited: set[float], a: float, b: float, points: list[Any]) -> list[float]:
    """Where only the highest derivatives jump, in order from `a` to `b`. It raises if a lower one does and moves."""
    low, high = sorted((a, b))
    places = [x for x in visited if low < x < high]
    if not places:
        return []
    # SciPy's nodes stop short of the limits, at which the integrand need not be defined.
    ends = [(low, min(places)), (high, max(places))]
    places += [x for end, node in ends if math.isfinite(end) and (x := float(end + 1e-6 * (node - end))) != end]
    kinks = Search(integrand, float, places).refuse_jumps(
        "The integrand of quad has a {} at {:.6g}, whose place moves",
        "Name the place in points=, computed from the parameters; or split the integral there; or use a smooth form.",
        [float(numbers(point)) for point in points if moving_arrays(point)],
    )
    apart = [x for x, following in itertools.pairwise([*kinks, high]) if not math.isclose(x, following)]
    return sorted(apart, reverse=bool(b < a))


def _complaint(report: list[Any]) -> str:
    """What SciPy's full output says went wrong, if anything did."""
    if "real" in report[0]:
        return next((part[1] for part in report[0].values() if isinstance(part, tuple) and len(part) > 1), "")
    return report[1] if len(report) > 1 else ""


def _integrated(
    integrand: Function, layout: Layout, edges: tuple[float, ...], value: Any, options: dict[str, Any]
) -> Array:
    """Each row has its own control of the error, and they share the points that they have in common."""
    samples: dict[float, list[Any]] = {}

    def sample(x: float, row: int) -> Any:
        if x not in samples:
            samples[x] = layout.pack(integrand(x)).tolist()
        return samples[x][row]

    def integral(row: int, epsabs: float) -> tuple[Any, float, str]:
        own = {**options, "epsabs": epsabs}
        pieces = [scipy.integrate.quad(sample, a, b, (row,), True, **own) for a, b in itertools.pairwise(edges)]
        results, errors, complaints = zip(*((x, abs(e), _complaint(report)) for x, e, *report in pieces), strict=True)
        return sum(results), sum(errors), max(complaints)

    epsabs, epsrel = options.get("epsabs", _TOLERANCE), options.get("epsrel", _TOLERANCE)
    integral(0, epsabs)  # shows the layout every parameter, and the size of each row
    sizes = np.abs([[0] * layout.rows, *samples.values()]).max(axis=0)
    rows = [value]
    for row in range(1, layout.rows):
        # A small derivative needs a smaller tolerance, unless it is only the rounding of a zero.
        scale = sizes[row] / max(sizes[0], 1)
        result, error, complaint = integral(row, epsabs * scale if 0 < scale < 1 else epsabs)
        if complaint and 0 < scale < 1:
            result, error, complaint = integral(row, epsabs)
        # One that cancels to zero cannot meet a purely relative tolerance.
        if complaint and not abs(result) + error <= epsrel * abs(value):
            raise unconverged("The integral of a derivative in quad", complaint.split("\n  If ")[0])
        rows.append(result)
    return np.array(rows)


def _swept(integrand: Function, place: Array, side: float, is_limit: bool, layout: Layout) -> Array:
    """The integral from where `place` stands to where it moves, of the integrand as it is on one side."""
    at = np.float64(numbers(place))
    offset = 4 * np.finfo(float).eps * np.sign(side) * abs(at or side)
    places = at + offset * np.array([1, 1024, 0] if is_limit else [1, 1024])
    found = [quiet().run(advanced, lambda x, _: integrand(x), x, np.float64(0), place - at) for x in places]
    near, far, *there = layout.settled(lambda: [layout.pack(x) for x in found])
    if not (np.all(abs(near) <= 1.01 * abs(far) + _TOLERANCE) and all(np.isfinite(rows[0]) for rows in there)):
        raise ArithmeticError(
            f"quad has no derivative here: the integrand, or one of its derivatives, is infinite or NaN at {at}, "
            "which moves. Change variables so that this point stays where it is."
        )
    is_continuous = is_limit and np.all(abs(there[0] - near) <= abs(near - far))
    return found[2 if is_continuous else 0]
