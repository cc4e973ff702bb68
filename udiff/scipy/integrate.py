"""`scipy.integrate`."""

from udiff.scipy._initial_values import solve_ivp  # noqa: F401
from udiff.scipy._mirror import mirror
from udiff.scipy._quadrature import quad  # noqa: F401
from udiff.scipy._samples import cumulative_simpson, cumulative_trapezoid, fixed_quad, romb, simpson, trapezoid  # noqa: F401

__getattr__ = mirror(__name__)
