"""All of NumPy's public namespace, with its functions as uarray multimethods.

With no backend set this is NumPy. Under `DiffArrayBackend`, and inside the transforms, `zeros`,
`array` and the rest return DiffArrays, so that writing into them keeps derivatives.
"""

from typing import TYPE_CHECKING, Any

import numpy

from udiff.doors.multimethods import serve
from udiff.numpy import _iterators, _submodules  # noqa: F401
from udiff.numpy._classes import ScalarType, c_, isdtype, isscalar, iterable, mgrid, ogrid, r_, sctypeDict  # noqa: F401

serve(__name__, numpy)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
