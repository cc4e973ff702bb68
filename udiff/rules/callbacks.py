"""Functions that call the user's own, which can bring in a derivative that no argument shows."""

from dataclasses import dataclass

import numpy as np

from udiff.rules.kinds import Reused, register


@dataclass(eq=False)
class CallsBack(Reused):
    """Reused source that runs whenever it is given a function, even if all its arrays are constant."""

    always: bool = True
    creates: bool = True


register(CallsBack(), np.apply_along_axis, np.apply_over_axes, np.fromfunction, np.pad, np.piecewise)
