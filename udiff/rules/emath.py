"""`numpy.emath`: functions that turn complex outside their real domain."""

import numpy as np

from udiff.rules.kinds import Reused, named, register

register(Reused(), *named("arccos arcsin arctanh log log10 log2 logn power sqrt", np.emath))
