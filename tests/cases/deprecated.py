"""Functions that older versions of NumPy still have."""

import warnings

import numpy


def quietly(name):
    def case(np, x):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return getattr(np, name)([x[0], x[1] ** 2])

    return case


CASES = {name: quietly(name) for name in ("row_stack", "trapz") if name in vars(numpy)}
