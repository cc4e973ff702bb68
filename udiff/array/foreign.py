"""Who is asking to convert a DiffArray, where no protocol tells."""

from __future__ import annotations

import dis
import functools
import operator
from types import CodeType, FrameType

_REMAINDERS = {
    bytes([step.opcode, step.arg or 0])
    for step in dis.get_instructions(compile("a % b; a %= b", "", "exec"))
    if step.opname == "BINARY_OP"
}


_ADVICE = {
    "numpy.ma": "A MaskedArray cannot hold one: use np.where, or a.filled(value).",
    "numpy.matrixlib": "A numpy.matrix cannot hold one: use arrays and @.",
    "pandas": "pandas cannot hold one: compute with the columns' to_numpy().",
    "matplotlib": "Plot x.value.",
    "scipy": "Call this function of SciPy through udiff.scipy, or give it a rule with udiff.primitive.",
}


def advice_for(caller: FrameType) -> str:
    """What to do about a conversion to an ndarray that this frame asked for."""
    module = f"{caller.f_globals.get('__name__')}."
    usual = "Make arrays and random draws with udiff.numpy or unumpy, or run other people's code under udiff.adopt."
    return next((advice for name, advice in _ADVICE.items() if module.startswith(f"{name}.")), usual)


def is_masking(caller: FrameType) -> bool:
    """Whether this is `numpy.ma`, whose operators never defer."""
    return caller.f_globals.get("__name__") == "numpy.ma.core"


def takes_objects(caller: FrameType) -> bool:
    """Whether this is code that never defers to a DiffArray, but computes rightly on an array of objects.

    That is an ndarray's method `dot`, pandas' `dot` and `@`, and NumPy's own polynomial classes.
    """
    code, module = caller.f_code, caller.f_globals.get("__name__", "")
    if module.startswith("numpy.polynomial.") or (module.startswith("pandas.") and code.co_name == "dot"):
        return True
    return "dot" in code.co_names and _method_called(code, caller.f_lasti) == "dot"


@functools.lru_cache(256)
def _method_called(code: CodeType, offset: int) -> str | None:
    """The name of the method that the instruction at `offset` calls. Both start at one place in the source."""
    steps = [step for step in dis.get_instructions(code) if step.offset <= offset]
    start = operator.attrgetter("positions.lineno", "positions.col_offset")
    loads = [step for step in steps if step.opname in ("LOAD_METHOD", "LOAD_ATTR") and start(step) == start(steps[-1])]
    return loads[-1].argval if loads and "CALL" in steps[-1].opname else None


def is_formatting(caller: FrameType) -> bool:
    """Whether `float(x)` is being asked for by `"%f" % x`, which makes only text of it."""
    return caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2] in _REMAINDERS


def is_storing(caller: FrameType) -> bool:
    """Whether `int(x)` is being asked for by `a[i] = x`."""
    return dis.opname[caller.f_code.co_code[caller.f_lasti]] in ("STORE_SUBSCR", "STORE_SLICE")
