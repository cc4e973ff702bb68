import scipy.fft
import scipy.sparse

from tests.cases.point import MASK, C, cplx
from tests.harness import needs_numbers
from udiff.rules.scipy_fft import fft_call
from udiff.rules.sparse_products import sparse_product

SPARSE = scipy.sparse.csr_array(C * MASK)

CASES = {
    "sparse matrix times a vector": lambda np, x: sparse_product(SPARSE, x[0] * x[1]),
    "sparse matrix times a matrix": lambda np, x: sparse_product(SPARSE.T, cplx(x)),
    "dct": needs_numbers(lambda np, x: fft_call(scipy.fft.dct, (x**2, 1), {"axis": 0})),
    "irfftn": needs_numbers(lambda np, x: fft_call(scipy.fft.irfftn, (), {"x": cplx(x), "s": (5,)})),
}
