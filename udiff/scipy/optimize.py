"""`scipy.optimize`. The fits and `minimize` get exact derivatives, and roots can be differentiated."""

from udiff.scipy._fitting import curve_fit, least_squares  # noqa: F401
from udiff.scipy._minimizing import minimize  # noqa: F401
from udiff.scipy._mirror import mirror
from udiff.scipy._roots import brentq, fixed_point, fsolve, newton, root  # noqa: F401

__getattr__ = mirror(__name__)
