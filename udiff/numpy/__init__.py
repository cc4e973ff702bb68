"""All of NumPy's public namespace, with its functions as uarray multimethods.

With no backend set this is NumPy. Under `DiffArrayBackend`, and inside the transforms, `zeros`,
`array` and the rest return DiffArrays, so that writing into them keeps derivatives.
"""

from typing import TYPE_CHECKING, Any

import numpy

from udiff.doors.multimethods import serve

serve(__name__, numpy)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
