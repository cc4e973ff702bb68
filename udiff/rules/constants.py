"""Functions whose results have no derivative: indices, tests, types, text and steps."""

from typing import Any

import numpy as np

from udiff.rules.kinds import Constant, Refused, finders, named, register

register(
    Constant(indexes=True),
    *named("""all allclose any argmax argmin argpartition argsort argwhere array_equal array_equiv
    count_nonzero diag_indices_from digitize flatnonzero in1d isclose iscomplex isin isneginf isposinf
    isreal ix_ lexsort nanargmax nanargmin nonzero packbits ravel_multi_index searchsorted
    tril_indices_from triu_indices_from unpackbits unravel_index"""),
    np.linalg.matrix_rank,
)
register(
    Constant(),
    *named("""around round fix array2string array_repr array_str can_cast common_type einsum_path
    format_float_positional format_float_scientific iscomplexobj isfortran isrealobj isscalar iterable
    min_scalar_type ndim result_type shape size"""),
)
register(
    Refused("A file holds no derivative: save x.value, and the Jacobians that you need."),
    *named("save savetxt savez savez_compressed"),
)

_NOT_NUMBERS = Refused("Text, dates and records hold no derivative: pass x.value.")
register(_NOT_NUMBERS, *named("busday_count busday_offset datetime_as_string is_busday"))


def _for_text_and_records(func: Any) -> Refused | None:
    """These modules are slow to import, so their functions are known by where they come from."""
    module = getattr(func, "__module__", None)
    return _NOT_NUMBERS if module in ("numpy.char", "numpy.strings", "numpy.lib.recfunctions") else None


finders.append(_for_text_and_records)
