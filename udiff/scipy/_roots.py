"""Root finders. SciPy finds the root in plain numbers, and the implicit function theorem moves it."""

import sys
from typing import Any

import numpy as np
import scipy.optimize

from udiff.boxes import Array, Function, as_array
from udiff.doors.backend import DiffArrayBackend
from udiff.scipy._callbacks import Watch, as_tuple, numbers, unwatched
from udiff.scipy._implicit import implicit, unconverged
from udiff.scipy._jumps import Search
from udiff.scipy._mirror import like
from udiff.scipy._switches import Lookout


def _moved(solver: str, f: Function, root: Any, args: tuple[Any, ...], xtol: float = 0.0, rtol: float = 1e-8) -> Array:
    """`root` with its derivatives. The tolerances say how far it may be from where the sign changes."""
    plain_args, root, lookout = numbers(args), np.asarray(root)[()], Lookout()
    reach = 2 * (xtol + rtol * abs(root))

    def refuse_jumps() -> None:
        with DiffArrayBackend():
            Search(lambda x: f(x, *args), lambda s: root + s * reach, (-1.0, 1.0)).refuse_jumps(
                f"{solver} stopped at a {{}} whose place moves",
                "Solve for the condition that switches there, or use a smooth form.",
            )

    try:
        moved = implicit(solver, lookout.sampling(lambda x: f(x, *args)), root, lambda x: f(x, *plain_args))
    except (np.linalg.LinAlgError, RuntimeError):
        refuse_jumps()  # a cause with better advice
        raise
    if lookout.has_seen():
        refuse_jumps()
    return moved


@like(scipy.optimize.root)
def root(
    fun: Function, x0: Any, args: Any = (), method: str = "hybr", jac: Any = None, *more: Any, **named: Any
) -> Any:
    """The result's `x` has derivatives in `args` and in whatever `fun` closes over."""
    args = as_tuple(args)
    watch = Watch(args)
    result = scipy.optimize.root(watch.plain(fun), numbers(x0), numbers(args), method, unwatched(jac), *more, **named)
    if watch.is_moving:
        if not result.success:
            raise unconverged("root", result.message)
        gives_both = not callable(jac) and jac and method.lower() in ("hybr", "lm")
        result.x = _moved("root", (lambda *at: fun(*at)[0]) if gives_both else fun, result.x, args)
    return result


@like(scipy.optimize.fsolve)
def fsolve(
    func: Function, x0: Any, args: Any = (), fprime: Any = None, full_output: Any = 0, *more: Any, **named: Any
) -> Any:
    """The root has derivatives in `args` and in whatever `func` closes over."""
    args = as_tuple(args)
    watch = Watch(args)
    problem = watch.plain(func), numbers(x0), numbers(args), unwatched(fprime)
    x, info, status, message = scipy.optimize.fsolve(*problem, True, *more, **named)
    if watch.is_moving:
        if status != 1:
            raise unconverged("fsolve", message)
        x = _moved("fsolve", func, x, args)
    elif status != 1 and not full_output:  # only this form of the call gives SciPy's warning
        return scipy.optimize.fsolve(*problem, False, *more, **named)
    return (x, info, status, message) if full_output else x


def _scalar_result(
    solver: str, f: Function, found: Any, watch: Watch, args: Any, full_output: bool, *tolerances: float
) -> Any:
    x, report = found
    if watch.is_moving:
        if not report.converged:
            raise unconverged(solver, f"it stopped after {report.iterations} iterations")
        x = report.root = _moved(solver, f, x, args, *tolerances)
    return (x, report) if full_output else x


@like(scipy.optimize.brentq)
def brentq(
    f: Function,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = 4 * sys.float_info.epsilon,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """The root has derivatives in `args` and in whatever `f` closes over."""
    args = as_tuple(args)
    watch = Watch(args)
    found = scipy.optimize.brentq(watch.plain(f), *numbers((a, b, args)), xtol, rtol, maxiter, True, disp)
    return _scalar_result("brentq", f, found, watch, args, full_output, xtol, rtol)


@like(scipy.optimize.newton)
def newton(
    func: Function,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-08,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """The root has derivatives in `args` and in whatever `func` closes over."""
    args, x0 = tuple(args), numbers(x0)
    watch = Watch(args)
    options = unwatched(fprime), numbers(args), tol, maxiter, unwatched(fprime2), numbers(x1), rtol, True, disp
    found = scipy.optimize.newton(watch.plain(func), x0, *options)
    if np.size(x0) <= 1:
        return _scalar_result("newton", func, found, watch, args, full_output)
    if watch.is_moving:
        if not np.all(found.converged):
            raise unconverged("newton", f"{np.sum(~found.converged)} of the roots were not found")
        found = found._replace(root=_moved("newton", func, found.root, args))
    return found if full_output else found.root


@like(scipy.optimize.fixed_point)
def fixed_point(func: Function, x0: Any, args: Any = (), *more: Any, **named: Any) -> Any:
    """The fixed point has derivatives in `args` and in whatever `func` closes over."""
    args = tuple(args)
    watch = Watch(args)
    x = scipy.optimize.fixed_point(watch.plain(func), numbers(x0), numbers(args), *more, **named)
    return _moved("fixed_point", lambda x, *args: as_array(func(x, *args)) - x, x, args) if watch.is_moving else x
