"""`minimize`, with the exact derivatives that its method can use."""

import copy
from typing import Any

import scipy.optimize

from udiff.boxes import Array, Function, as_array
from udiff.scipy._callbacks import DENSE_UP_TO, as_tuple, numbers, unwatched
from udiff.scipy._mirror import like, named_options
from udiff.scipy._supplying import Supplied, constant, exactly_or_as_given
from udiff.transforms.derivatives import grad, hessian, hvp, jacobian

_WITHOUT_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")
_WITH_PRODUCTS = ("newton-cg", "trust-ncg", "trust-krylov")
_WITH_HESSIAN = ("dogleg", "trust-exact", "trust-constr")


@like(scipy.optimize.minimize)
def minimize(fun: Function, x0: Any, args: Any = (), method: Any = None, *more: Any, **named: Any) -> Any:
    """The gradient, the Hessian and the constraints' derivatives are exact, unless they are given."""
    options = named_options(scipy.optimize.minimize, 4, more, named)
    options.update({name: unwatched(options[name]) for name in ("jac", "hess", "hessp") if name in options})
    constraints = options.pop("constraints", None) or ()
    constraints = list(constraints) if isinstance(constraints, (list, tuple)) else [constraints]
    options["bounds"] = constant("minimize", options.get("bounds"))
    problem = constant("minimize", fun), numbers(x0), constant("minimize", as_tuple(args)), method
    name = method.lower() if isinstance(method, str) else None
    gives_both = options.get("jac") is True

    def as_given() -> Any:
        return scipy.optimize.minimize(*problem, constraints=list(map(_plain, constraints)), **options)

    def cost(x: Array, *args: Any) -> Array:
        return as_array(fun(x, *args)[0] if gives_both else fun(x, *args)).reshape(())

    def exactly() -> Any:
        sparse, exact = name == "trust-constr" and len(as_array(problem[1]).reshape(-1)) > DENSE_UP_TO, {}
        if options.get("jac") is None:
            exact["jac"] = Supplied(grad(cost))
        if options.get("hess") is None and options.get("hessp") is None:
            if name in _WITH_PRODUCTS:
                exact["hessp"] = Supplied(hvp(cost))
            elif name in _WITH_HESSIAN:
                exact["hess"] = Supplied(hessian(cost, sparse=sparse))
        completed = [_completed(constraint, name == "trust-constr", sparse) for constraint in constraints]
        return scipy.optimize.minimize(*problem, constraints=completed, **{**options, **exact})

    if name in _WITHOUT_GRADIENT or isinstance(options.get("jac"), str) or options.get("jac") is False:
        return as_given()
    return exactly_or_as_given("minimize", exactly, as_given)


def _plain(constraint: Any) -> Any:
    """A copy whose functions give plain numbers."""
    constraint = copy.copy(constraint)
    fields = constraint if isinstance(constraint, dict) else getattr(constraint, "__dict__", {})
    fields.update({name: constant("minimize", field) for name, field in fields.items()})
    return constraint


def _completed(given: Any, with_hessian: bool, sparse: bool) -> Any:
    """A constraint with the derivatives that it lacks."""
    constraint = _plain(given)
    if isinstance(given, dict) and "fun" in given and given.get("jac") is None:
        constraint["jac"] = Supplied(jacobian(lambda *at: as_array(given["fun"](*at)).reshape(-1)))
    elif isinstance(given, scipy.optimize.NonlinearConstraint) and given.jac == "2-point":

        def values(x: Array) -> Array:
            return as_array(given.fun(x)).reshape(-1)

        constraint.jac = Supplied(jacobian(values, sparse=with_hessian and given.finite_diff_jac_sparsity is not None))
        if with_hessian and type(given.hess) is scipy.optimize.BFGS:
            constraint.hess = Supplied(hessian(lambda x, weights: weights @ values(x), sparse=sparse))
    return constraint
