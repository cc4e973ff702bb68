"""Who is asking to convert a DiffArray, where no protocol tells."""

from __future__ import annotations

import dis
from types import FrameType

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
    """Whether this is pandas' `@` or `dot`, which never defers but multiplies an array of objects."""
    return caller.f_code.co_name == "dot" and caller.f_globals["__name__"].startswith("pandas.")


def is_formatting(caller: FrameType) -> bool:
    """Whether `float(x)` is being asked for by `"%f" % x`, which makes only text of it."""
    return caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2] in _REMAINDERS
