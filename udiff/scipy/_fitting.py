"""`least_squares` and `curve_fit`, with exact Jacobians."""

import functools
from typing import Any

import numpy as np
import scipy.optimize

from udiff.boxes import Array, Function, as_array
from udiff.scipy._callbacks import numbers
from udiff.scipy._condensing import Condensed, is_tall
from udiff.scipy._mirror import like, named_options
from udiff.scipy._supplying import Supplied, constant, exactly_or_as_given
from udiff.transforms.derivatives import jacobian


def _may_condense(options: dict[str, Any]) -> bool:
    """Whether nothing that was asked for looks at single residuals."""
    return options.get("loss", "linear") == "linear" and options.get("callback") is None


def _constants(solver: str, options: dict[str, Any]) -> dict[str, Any]:
    return {name: option if name == "callback" else constant(solver, option) for name, option in options.items()}


@like(scipy.optimize.least_squares)
def least_squares(fun: Function, x0: Any, *more: Any, **named: Any) -> Any:
    """Unless `jac` is given, the Jacobian is exact. It is sparse with `tr_solver="lsmr"` or `jac_sparsity`."""
    options = _constants("least_squares", named_options(scipy.optimize.least_squares, 2, more, named))
    plain, x0 = constant("least_squares", fun), numbers(x0)
    if "jac" in options:
        return scipy.optimize.least_squares(plain, x0, **options)

    def exactly() -> Any:
        rest = dict(options)
        args, kwargs = rest.pop("args", ()), rest.pop("kwargs", None) or {}
        wants_sparse = rest.get("jac_sparsity") is not None or rest.get("tr_solver") == "lsmr"
        sparse = wants_sparse and rest.get("method") != "lm" and rest.get("tr_solver") != "exact"
        jac = Supplied(jacobian(lambda x: as_array(fun(x, *args, **kwargs)).reshape(-1), sparse=sparse))
        if sparse or not _may_condense(rest):
            return scipy.optimize.least_squares(lambda x: plain(x, *args, **kwargs), x0, jac, **rest)
        problem = Condensed(lambda x: plain(x, *args, **kwargs), jac)
        result = scipy.optimize.least_squares(problem.residuals, x0, problem.jacobian, **rest)
        result.fun, result.jac = problem.whole(result.x)
        return result

    return exactly_or_as_given("least_squares", exactly, lambda: scipy.optimize.least_squares(plain, x0, **options))


@like(scipy.optimize.curve_fit)
def curve_fit(f: Function, xdata: Any, ydata: Any, p0: Any = None, *more: Any, **named: Any) -> Any:
    """Unless `jac` is given, the Jacobian is exact, and so is the covariance that comes from it."""
    options = _constants("curve_fit", named_options(scipy.optimize.curve_fit, 4, more, named))
    plain, xdata, ydata = (constant("curve_fit", item) for item in (f, [xdata], ydata))
    fit = functools.partial(scipy.optimize.curve_fit, plain, xdata[0], ydata)
    if options.get("jac") is not None:
        return fit(numbers(p0), **options)

    def exactly() -> Any:
        rest = {name: option for name, option in options.items() if name not in ("jac", "col_deriv")}
        if rest.get("sigma") is not None and np.size(rest["sigma"]) == 1:  # SciPy cannot weight a Jacobian by a scalar
            rest["sigma"] = np.ravel(rest["sigma"])
        of_model = Supplied(jacobian(lambda p, x: as_array(f(x, *p)).reshape(-1)))

        def jac(x: Any, *p: float) -> Array:
            matrix = of_model(np.array(p, float), x)
            if len(matrix) > 1:
                return matrix
            # A model that ignores x gives one number for all the points.
            return np.repeat(matrix, np.shape(x)[-1] if rest.get("nan_policy") == "omit" else np.size(ydata), axis=0)

        start, condensed = numbers(p0), _condensed_fit(plain, jac, xdata[0], ydata, numbers(p0), rest)
        if condensed is not None:
            start, covariance = condensed
            if covariance is not None:
                return condensed
        return fit(start, jac=jac, **rest)

    return exactly_or_as_given("curve_fit", exactly, lambda: fit(numbers(p0), **options))


def _condensed_fit(f: Function, jac: Function, x: Any, y: Any, p0: Any, options: dict[str, Any]) -> Any:
    """`curve_fit` of a tall problem, or None if it is not a plain one.

    The covariance is None where SciPy would judge the rank by the number of points.
    """
    y, options = np.asarray(y, float), dict(options)
    sigma, is_absolute = options.pop("sigma", None), options.pop("absolute_sigma", False)
    is_plain = _may_condense(options) and not options.pop("full_output", False) and y.ndim == 1
    is_plain = is_plain and (sigma is None or np.shape(sigma) in ((1,), y.shape)) and options.get("nan_policy") is None
    if not (is_plain and p0 is not None and is_tall(y.size, np.size(p0)) and np.isfinite(y).all()):
        return None
    x = np.asarray(x, float) if isinstance(x, (list, tuple, np.ndarray)) else x
    if sigma is None:
        problem = Condensed(lambda p: f(x, *p) - y, lambda p: jac(x, *p))
    else:
        weights = 1 / np.asarray(sigma)
        problem = Condensed(lambda p: weights * (f(x, *p) - y), lambda p: weights[:, None] * jac(x, *p))
    best, covariance, info, *_ = scipy.optimize.curve_fit(
        lambda _, *p: problem.residuals(np.array(p, float)),
        x,
        0.0,
        p0,
        absolute_sigma=True,
        jac=lambda _, *p: problem.jacobian(np.array(p, float)),
        full_output=True,
        **options,
    )
    if np.isinf(covariance).all():  # SciPy has warned of it
        return best, covariance
    variance = 1.0 if is_absolute else np.sum(info["fvec"] ** 2) / (y.size - best.size)
    return best, None if problem.is_deficient else variance * covariance
