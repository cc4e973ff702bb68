"""The differentiation rules. Importing a module of rules registers them."""

from udiff.rules import (  # noqa: F401
    constants,
    creation,
    einsum,
    linalg,
    products,
    rearranging,
    reductions,
    sets,
    ufunc_methods,
    ufuncs,
    views,
    writing,
)
