"""`numpy.fft` as uarray multimethods."""

import numpy.fft

from udiff.doors.multimethods import serve

serve(__name__, numpy.fft)
