"""`numpy.linalg` as uarray multimethods."""

import numpy.linalg

from udiff.doors.multimethods import serve

serve(__name__, numpy.linalg)
