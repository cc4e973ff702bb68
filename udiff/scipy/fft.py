"""`scipy.fft`, whose transforms here take DiffArrays even with no backend set."""

import numpy as np
import scipy.fft

from udiff.boxes import Function
from udiff.rules.scipy_fft import DOMAIN, fft_call
from udiff.scipy._mirror import mirror, twin

__getattr__ = mirror(__name__)


def _twin(name: str, body: Function) -> None:
    body.__name__ = body.__qualname__ = name
    globals()[name] = twin(getattr(scipy.fft, name))(body)


def _transform(method: Function) -> Function:
    return lambda *args, **kwargs: fft_call(method, args, kwargs)


for _name in scipy.fft.__all__:
    if getattr(getattr(scipy.fft, _name), "domain", None) == DOMAIN:
        _twin(_name, _transform(getattr(scipy.fft, _name)))
_twin("fftshift", lambda x, axes=None: np.fft.fftshift(x, axes))
_twin("ifftshift", lambda x, axes=None: np.fft.ifftshift(x, axes))
