"""The transforms: functions that return the derivatives of a function."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from udiff.array.levels import MAX_ORDER
from udiff.boxes import Function, quiet
from udiff.tangents import policy
from udiff.transforms.columns import Job, Plan, Stopped, attempt, in_blocks, planned, with_steps_put_off
from udiff.transforms.forward import Argnums, Pass, Tree, chosen, flatten, is_list_of_numbers, released, run, seeded

if TYPE_CHECKING:
    from concurrent.futures import Executor


def _named(derivative: Function, kind: str, f: Function) -> Function:
    if not callable(f):
        raise TypeError(f"{kind} takes a function, not {type(f).__name__}. Write {kind}(f)(x).")
    name = getattr(f, "__name__", "function")
    derivative.__name__ = derivative.__qualname__ = f"{kind}({name})"
    derivative.__doc__ = f"The {kind} of {name}."
    return derivative


def _jacobians(done: Pass, inputs: Tree, sparse: bool) -> Any:
    is_alone = len(done.outputs) == len(done.seeds) == 1  # otherwise blocks may share memory
    rows = []
    for value, tangent in done.outputs:
        row = []
        for seed in done.seeds:
            row.append(seed.sparse(value, tangent) if sparse else released(seed.dense(value, tangent), is_alone))
        rows.append(inputs.rebuild(row))
    return done.rebuild(rows)


def _jacobian(
    f: Function, argnums: Argnums, has_aux: bool, sparse: bool, plan: Plan | None, with_value: bool, scalar: bool
) -> Function:
    def derivative(*args: Any, **kwargs: Any) -> Any:
        inputs, substituted = chosen(args, argnums)
        values, seeds = seeded(inputs.leaves)

        def of_leaves(leaves: list[Any]) -> Any:
            return f(*substituted(leaves), **kwargs)

        done = plan or attempt(of_leaves, values, seeds, has_aux, sparse, policy.WORKING, scalar)
        if scalar and type(done) is Stopped:
            done = attempt(with_steps_put_off(of_leaves), values, seeds, has_aux, sparse, policy.WORKING, scalar)
        if type(done) is Pass:
            jacobians = quiet().run(_jacobians, done, inputs, sparse)
            y, aux = done.values() if with_value else None, done.aux
        else:
            y, aux, jacobians = in_blocks(Job(of_leaves, values, has_aux, sparse, scalar), done, inputs.rebuild)
        if with_value:
            return ((y, aux) if has_aux else y), jacobians
        return (jacobians, aux) if has_aux else jacobians

    return derivative


def jacobian(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *, sparse: bool = False,
    chunk_size: int | None = None, executor: Executor | None = None, progress: bool = False,
) -> Function:  # fmt: skip
    """The function that gives the Jacobian of `f`, shaped `y.shape + x.shape`.

    If the tangents of one pass would be large and dense, `f` is run once for each block of
    columns, and must give the same values each time.

    Parameters
    ----------
    f
        A function of arrays, numbers or pytrees of them.
    argnums
        The position of the argument to differentiate in, or a tuple of positions.
    has_aux
        Whether `f` returns `(y, aux)`; the result is then `(jacobian, aux)`.
    sparse
        Whether to return a `scipy.sparse.csr_array` of `y.size` rows and `x.size` columns.
    chunk_size
        How many columns each pass computes, in place of the automatic choice.
    executor
        A `concurrent.futures.Executor` to spread the blocks over, such as Dask's `client.get_executor()`.
    progress
        Whether to show a bar that counts the columns.
    """
    plan = planned(chunk_size, executor, progress)
    return _named(_jacobian(f, argnums, has_aux, sparse, plan, False, False), "jacobian", f)


def value_and_jacobian(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *, sparse: bool = False,
    chunk_size: int | None = None, executor: Executor | None = None, progress: bool = False,
) -> Function:  # fmt: skip
    """As `jacobian`, giving `(y, jacobian)`, or `((y, aux), jacobian)`, at no further cost."""
    plan = planned(chunk_size, executor, progress)
    return _named(_jacobian(f, argnums, has_aux, sparse, plan, True, False), "value_and_jacobian", f)


def grad(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *,
    chunk_size: int | None = None, executor: Executor | None = None, progress: bool = False,
) -> Function:  # fmt: skip
    """The function that gives the gradient of a scalar function `f`, shaped like its argument.

    The options are those of `jacobian`.
    """
    plan = planned(chunk_size, executor, progress)
    return _named(_jacobian(f, argnums, has_aux, False, plan, False, True), "grad", f)


def value_and_grad(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *,
    chunk_size: int | None = None, executor: Executor | None = None, progress: bool = False,
) -> Function:  # fmt: skip
    """As `grad`, giving `(y, gradient)`, or `((y, aux), gradient)`, at no further cost."""
    plan = planned(chunk_size, executor, progress)
    return _named(_jacobian(f, argnums, has_aux, False, plan, True, True), "value_and_grad", f)


def hessian(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *, sparse: bool = False,
    chunk_size: int | None = None, executor: Executor | None = None, progress: bool = False,
) -> Function:  # fmt: skip
    """The function that gives the Hessian of `f`, shaped `y.shape + x.shape + x.shape`.

    The options are those of `jacobian`. With `sparse=True` it is a `csr_array`, `x.size` square
    for a scalar `f`.
    """
    plan = planned(chunk_size, executor, progress)
    return _named(_jacobian(jacobian(f, argnums, has_aux), argnums, has_aux, sparse, plan, False, False), "hessian", f)


def _require_alike(inputs: Tree, directions: Tree) -> None:
    labels = range(len(inputs.leaves))
    if len(labels) != len(directions.leaves) or (
        inputs.rebuild is not directions.rebuild and inputs.rebuild(labels) != directions.rebuild(labels)
    ):
        raise TypeError("There must be one tangent for each argument, nested in the same way.")


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> tuple[Any, ...]:
    """`(f(*primals), its derivative along tangents)`, and `aux` after them if `has_aux`."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp takes tuples of arguments and of their tangents: jvp(f, (x,), (v,)).")
    inputs, directions = flatten(tuple(primals), is_list_of_numbers), flatten(tuple(tangents), is_list_of_numbers)
    _require_alike(inputs, directions)
    rebuild = inputs.rebuild
    values, seeds = seeded(inputs.leaves, directions.leaves)
    done = run(lambda leaves: f(*rebuild(leaves)), values, seeds, has_aux)
    if len(done.outputs) == 1:
        changes = [released(seeds[0].change(*done.outputs[0]), True)]
    else:
        changes = [released(seeds[0].change(*output)) for output in done.outputs]
    return (done.values(), done.rebuild(changes), done.aux) if has_aux else (done.values(), done.rebuild(changes))


def _along(f: Function, argnums: Argnums, args: Any, kwargs: Any, direction: Any, has_aux: bool = False) -> Any:
    """The derivative of `f` along one direction in the chosen arguments; ones if it is None."""
    inputs, substituted = chosen(args, argnums)
    directions = [1.0] * len(inputs.leaves)
    if direction is not None:
        given = flatten(direction, is_list_of_numbers)
        _require_alike(inputs, given)
        directions = given.leaves
    _, *rest = jvp(lambda *leaves: f(*substituted(list(leaves)), **kwargs), inputs.leaves, directions, has_aux)
    return tuple(rest) if has_aux else rest[0]


def hvp(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function `(x, v, *args)` that gives the Hessian of `f` times `v`, without forming it.

    `v` comes second, where SciPy's `hessp` has it, whichever arguments `argnums` names.
    """
    gradient = grad(f, argnums, has_aux)

    def product(x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        return _along(gradient, argnums, (x, *args), kwargs, v, has_aux)

    return _named(product, "hvp", f)


def derivative(f: Function, order: int = 1, argnums: int = 0, has_aux: bool = False) -> Function:
    """The function that gives the `order`-th derivative of a function of one number.

    Given an array, all its elements move together, which for an elementwise `f` is the
    derivative at each point of a grid.
    """
    if not 0 <= operator.index(order) <= MAX_ORDER:
        raise ValueError(f"order must be from 0 to {MAX_ORDER}, not {order}. Each one doubles the work.")
    lower = derivative(f, order - 1, argnums, has_aux) if order > 1 else f

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        return _along(lower, argnums, args, kwargs, None, has_aux) if order else f(*args, **kwargs)

    return _named(differentiated, "derivative", f)


def laplacian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the sum of the unmixed second derivatives of `f`, shaped like `y`."""

    def trace(*args: Any, **kwargs: Any) -> Any:
        inputs, substituted = chosen(args, argnums)
        first = jacobian(
            lambda *leaves: f(*substituted(list(leaves)), **kwargs), tuple(range(len(inputs.leaves))), has_aux
        )
        done = run(lambda leaves: first(*leaves), *seeded(inputs.leaves), has_aux)
        count = len(done.seeds)
        traces = [quiet().run(done.seeds[i % count].trace, *output) for i, output in enumerate(done.outputs)]
        # Each output of f has become a tuple with a Jacobian for each leaf of the arguments.
        sums = [released(functools.reduce(operator.add, traces[i : i + count])) for i in range(0, len(traces), count)]
        marker = object()
        nested = done.rebuild([marker] * len(traces))
        result = flatten(nested, lambda x: type(x) is tuple and bool(x) and x[0] is marker).rebuild(sums)
        return (result, done.aux) if has_aux else result

    return _named(trace, "laplacian", f)
