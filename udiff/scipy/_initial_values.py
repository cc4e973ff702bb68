"""`solve_ivp`. SciPy solves the problem as given, and then again with the sensitivity equations beside it."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import scipy.integrate
import scipy.sparse

from udiff.boxes import Array, Function, as_array, is_moving
from udiff.doors.backend import DiffArrayBackend
from udiff.rules.equivalents import with_value
from udiff.scipy._callbacks import Watch, moving_arrays, numbers, orders, unwatched
from udiff.scipy._flow import advanced
from udiff.scipy._implicit import unconverged
from udiff.scipy._layout import Layout
from udiff.scipy._mirror import like
from udiff.scipy._sensitivities import Problem


@like(scipy.integrate.solve_ivp)
def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    """The states and the events have derivatives in `y0`, the times, `args` and whatever the functions close over."""
    layout, watch, event_watch = Layout(), Watch(t_span, y0, t_eval, args), Watch()
    events = [events] if callable(events) else events
    options = {name: unwatched(option) for name, option in options.items()}
    result = scipy.integrate.solve_ivp(
        watch.plain(fun),
        *numbers((t_span, y0, method, t_eval, dense_output)),
        events and [_plain_event(event, event_watch) for event in events],
        vectorized,
        numbers(args),
        **options,
    )
    if not (watch.is_moving or event_watch.is_moving):
        return result
    if not result.success:
        raise unconverged("solve_ivp", result.message)
    problem = Problem(fun, () if args is None else tuple(args), vectorized, method, options, layout, watch.lookout)
    with DiffArrayBackend():
        if watch.example is not None:
            layout.settled(lambda: layout.pack(watch.example))
        _differentiate(result, problem, t_span, as_array(y0), t_eval, events)
    return result


def _plain_event(event: Function, watch: Watch) -> Function:
    plain = watch.plain(event)
    vars(plain).update({name: getattr(event, name) for name in ("terminal", "direction") if hasattr(event, name)})
    return plain


def _differentiate(result: Any, problem: Problem, t_span: Any, y0: Array, t_eval: Any, events: Any) -> None:
    """Give the fields of SciPy's result their derivatives."""
    (t0, tf), (start, stop) = map(as_array, t_span), map(float, numbers(list(t_span)))
    last_state = result.y[:, -1] if t_eval is None else None
    if result.status == 1:
        found = zip(itertools.chain(*result.t_events), itertools.chain(*result.y_events), strict=True)
        stop, last_state = max(found, key=lambda event: abs(event[0] - start))
    y0 = advanced(problem.slope, t0 if orders(t0) > 1 else start, y0, start - t0)
    needs_any_time = bool(events) or result.sol is not None or start == stop
    rows_at = problem.integrated(start, stop, y0, result, None if needs_any_time else result.t, last_state)

    def states(t: Array, values: Array) -> Array:
        """The states at times that may move themselves, as columns."""
        times = numbers(t)
        y = _with_value(problem.layout.unpack(rows_at(times).reshape((-1, *values.shape))), values)
        if not is_moving(t):
            return y
        return np.stack([advanced(problem.slope, at, y[:, i], t[i] - at) for i, at in enumerate(times.tolist())], 1)

    for i, event in enumerate(events or ()):
        times, values = result.t_events[i], result.y_events[i].T
        if times.size:
            pairs = zip(times, states(times, values).T, strict=True)
            result.t_events[i] = np.stack([problem.crossing(event, t, y) for t, y in pairs])
            result.y_events[i] = states(result.t_events[i], values).T
    if t_eval is None:
        if result.status == 1:
            tf = next(t for found in result.t_events for t in found if numbers(t) == stop)
        first, between, last = np.split(result.t, [1, -1])
        pieces = [(first + (t0 - start), slice(1)), (between, slice(1, -1)), (last + (tf - stop), slice(-1, None))]
    else:
        pieces = [(as_array(t_eval)[: len(result.t)], slice(None))]
    if len(result.t):
        if moving_arrays([t for t, _ in pieces]):
            result.y = np.concatenate([states(t, result.y[:, part]) for t, part in pieces if t.size], axis=1)
            result.t = np.concatenate([t for t, _ in pieces])
        else:
            result.y = states(result.t, result.y)
    if result.sol is not None:
        result.sol = _Solution(result.sol, states)


def _with_value(a: Array, value: Array) -> Array:
    return with_value(a, value.copy()) if is_moving(a) else value


class _Solution:
    """SciPy's dense output, with derivatives."""

    def __init__(self, plain: Any, states: Function) -> None:
        self._plain, self._states = plain, states
        self.t_min, self.t_max, self.ts = plain.t_min, plain.t_max, plain.ts

    def __call__(self, t: Any) -> Array:
        t = as_array(t)
        values = self._plain(numbers(t))
        with DiffArrayBackend():
            return self._states(t.reshape(-1), values.reshape((len(values), -1))).reshape(values.shape)
