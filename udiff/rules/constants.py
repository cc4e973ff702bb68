"""Functions whose results have no derivative: indices, tests, types, text and steps."""

import numpy as np

from udiff.rules.kinds import Constant, named, register

register(
    Constant(indexes=True),
    *named("""all allclose any argmax argmin argpartition argsort argwhere array_equal array_equiv
    count_nonzero diag_indices_from digitize flatnonzero isclose iscomplex isin isneginf isposinf
    isreal ix_ lexsort nanargmax nanargmin nonzero packbits ravel_multi_index searchsorted
    tril_indices_from triu_indices_from unpackbits unravel_index"""),
    np.linalg.matrix_rank,
)
register(
    Constant(),
    *named("""around round fix array2string array_repr array_str can_cast common_type einsum_path
    iscomplexobj isrealobj min_scalar_type ndim result_type shape size"""),
)
