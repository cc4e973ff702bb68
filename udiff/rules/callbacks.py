"""Functions that call the user's own, which can bring in a derivative that no argument shows."""

from dataclasses import dataclass

import numpy as np

from udiff.boxes import Function
from udiff.rules.kinds import Reused, register


@dataclass(eq=False)
class CallsBack(Reused):
    """Reused source that runs whenever it is given a function, even if all its arrays are constant."""

    always: bool = True
    creates: bool = True
    shortcut: Function | None = None  # gives the result of a common call more quickly, or None


register(CallsBack(), np.apply_along_axis, np.apply_over_axes, np.fromfunction, np.piecewise)
