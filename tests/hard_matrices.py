"""Singular matrices, repeated values, and norms at 0. An expected NaN means that there is no derivative."""

from functools import partial
from math import nan

import numpy
from numpy import diag, eye, full

from tests.hard_cases import Case

_rng = numpy.random.default_rng(2)
Q = numpy.linalg.qr(_rng.normal(size=(4, 4)))[0]
P = numpy.linalg.qr(_rng.normal(size=(4, 4)))[0]
B = _rng.normal(size=(4, 4))
S = B + B.T
COUPLING = numpy.array([[0.0, 0, 1], [0, 0, 0], [1, 0, 0]])
PAULI_Y = numpy.array([[0, -1j], [1j, 0]])
JORDAN = numpy.array([[1.0, 1, 0, 0], [0, 1, 0, 0], [0, 0, 3, 0], [0, 0, 0, 5]])
STACK = _rng.normal(size=(60, 4, 4))
STACK[::2, :, 0] = 0
WIDE = _rng.normal(size=(40, 40)) / 4

matrix = partial(Case, kind="linalg", atol=1e-12)
norm = partial(Case, kind="norm")


def cofactors(a):
    n = a.shape[-1]
    minors = [[numpy.delete(numpy.delete(a, i, -2), j, -1) for j in range(n)] for i in range(n)]
    return numpy.moveaxis(numpy.linalg.det(minors), (0, 1), (-2, -1)) * (-1) ** numpy.add.outer(range(n), range(n))


def rebuilt(np, a, **options):
    u, s, vh = np.linalg.svd(a, full_matrices=False, **options)
    return (u * s) @ vh


def isolated(np, t):
    """sin(2 angle) / 2 for tan(2 angle) = t, beside a double eigenvalue: t / 2 - t^3 / 4 + ..."""
    v = Q.T @ np.linalg.eigh(Q @ (diag([1.0, 1, 3, 1]) + t * numpy.pad(COUPLING, (0, 1))) @ Q.T)[1][:, -1]
    return v[0] * v[2]


def stable_ages(np, t):
    """A Leslie matrix in which only the youngest breed: the ratios are powers of 1 / t."""
    w, v = np.linalg.eig(eye(4, k=-1) + t * diag(eye(4)[0]))
    ages = v[:, np.argmax(w.real)].real
    return ages[1:] / ages[0]


def null_vector(np, t):
    v = np.linalg.svd(P @ (diag([3.0, 2, 1, 0]) + t * numpy.outer(eye(4)[0], eye(4)[3])))[2][-1]
    return v[0] / v[3]


CASES = [
    matrix("det_rank_three", f=lambda np, x: np.linalg.det(x), x=STACK[0], expected=cofactors(STACK[0])),
    matrix("det_stack_half_singular", f=lambda np, x: np.linalg.det(x).sum(), x=STACK, expected=cofactors(STACK)),
    matrix("det_large_singular", f=lambda np, x: np.linalg.det(x), x=diag(numpy.arange(30.0).clip(0, 1)),
           expected=diag(eye(30)[0])),
    matrix("det_nullity_two", f=lambda np, t: np.linalg.det(Q @ diag([3.0, 2, 0, 0]) @ Q.T + t * eye(4)), x=0.0,
           expected=12, order=2),
    matrix("det_nearly_singular", f=lambda np, t: np.linalg.det(Q @ diag([3.0, 2, 1, 1e-14]) @ Q.T + t * eye(4)),
           x=0.0, expected=22, order=2),
    matrix("det_of_zeros", f=lambda np, t: np.linalg.det(t * B), x=0.0, expected=24 * numpy.linalg.det(B), order=4),
    matrix("det_underflow", f=lambda np, x: np.linalg.det(np.diag(x)), x=[1e-200, 1e-200, 1, 2],
           expected=[2e-200, 2e-200, 0, 0], atol=0),
    matrix("det_beside_nan", f=lambda np, t: np.linalg.det(np.stack([t * eye(4), t * full((4, 4), nan)]))[0], x=2.0,
           expected=48, order=2),
    matrix("eigh_isolated_rotated", f=isolated, x=0.0, expected=1 / 2),
    matrix("eigh_isolated_second", f=lambda np, t: isolated(np, t + t * t), x=0.0, expected=1, order=2),
    matrix("eigh_isolated_third", f=isolated, x=0.0, expected=-3 / 2, order=3),
    matrix("eigvalsh_isolated_second", f=lambda np, t: np.linalg.eigvalsh(diag([1.0, 1, 3]) + t * COUPLING)[-1],
           x=0.0, expected=1, order=2),
    matrix("eigvalsh_symmetric_function", f=lambda np, t: np.log(np.linalg.eigvalsh(2 * eye(4) + t * S)).sum(),
           x=0.0, expected=S.trace() / 2),
    matrix("eigvalsh_large_identity", f=lambda np, x: (np.linalg.eigvalsh(x) ** 2).sum(), x=eye(30),
           expected=2 * eye(30)),
    matrix("eigvalsh_tie_shares", f=lambda np, x: np.linalg.eigvalsh(np.diag(x))[-1], x=[2.0, 2, 1],
           expected=[0.5, 0.5, 0]),
    matrix("eigvalsh_tie_second", f=lambda np, t: (np.linalg.eigvalsh(eye(4) + t * S) ** 2).sum(), x=0.0,
           expected=2 * (S * S).sum(), order=2, may_refuse=True),
    matrix("eigvalsh_graded", f=lambda np, x: np.log(np.linalg.eigvalsh(np.diag(x))).sum(), x=[1e-20, 2e-20, 1],
           expected=[1e20, 5e19, 1]),
    matrix("eigh_repeated_vectors", f=lambda np, t: np.linalg.eigh(eye(2) + t * diag([1.0, 2]))[1], x=0.0,
           expected=full((2, 2), nan)),
    matrix("eigh_repeated_neighbour", f=lambda np, x: np.linalg.eigh(np.stack([x[0] * eye(2), x[1] * S[:2, :2]]))[1][1],
           x=[1.0, 1], expected=numpy.zeros((2, 2, 2))),
    matrix("eigh_unread_nan", f=lambda np, x: np.linalg.eigvalsh(x).sum(), x=[[1, nan], [2, 3]], expected=eye(2)),
    matrix("eigh_free_phase", f=lambda np, t: np.linalg.eigh(diag([1.0, 2]) + t * PAULI_Y)[1][1, 1].real, x=0.0,
           expected=nan),
    matrix("eigvals_coupled_tie", f=lambda np, t: np.linalg.eigvals(eye(4) + t * B).real, x=0.0, expected=full(4, nan)),
    matrix("eigvals_uncoupled_tie", f=lambda np, x: np.linalg.eigvals(np.diag(x)).real, x=[1.0, 1, 2], expected=eye(3)),
    matrix("eigvals_beside_tie", f=lambda np, t: np.linalg.eigvals(Q @ diag([0.0, 0, 0, 2]) @ Q.T + t * B).real.max(),
           x=0.0, expected=Q[:, 3] @ B @ Q[:, 3]),
    matrix("qr_skipped_reflection", f=lambda np, t: np.linalg.qr(eye(3, 1) + t * B[:3, :1], "complete")[0][1, 2],
           x=0.0, expected=nan, order=2),
    matrix("eigh_repeated_vectors_second", f=lambda np, t: np.linalg.eigh(eye(2) + t * diag([1.0, 2]))[1], x=0.0,
           expected=full((2, 2), nan), order=2),
    matrix("eigvals_jordan", f=lambda np, t: np.sort(np.linalg.eigvals(JORDAN + t * B).real), x=0.0,
           expected=[nan, nan, B[2, 2], B[3, 3]]),
    matrix("eigvals_rotated_jordan", f=lambda np, t: np.sort(np.linalg.eigvals(Q @ (JORDAN + t * B) @ Q.T).real),
           x=0.0, expected=[nan, nan, B[2, 2], B[3, 3]], atol=1e-7),
    matrix("eig_beside_jordan", f=stable_ages, x=2.0, expected=[-1 / 4, -1 / 4, -3 / 16]),
    matrix("eigvals_nilpotent", f=lambda np, t: np.linalg.eigvals(eye(4, k=1) + t * B).real, x=0.0,
           expected=full(4, nan)),
    matrix("eigvals_badly_scaled", f=lambda np, t: np.linalg.eigvals(np.array([[t, 1e12], [1e-12, t]])).real, x=0.0,
           expected=[1, 1]),
    matrix("eigvals_large", f=lambda np, x: (np.linalg.eigvals(x) ** 2).sum().real, x=WIDE, expected=2 * WIDE.T,
           atol=1e-11),
    matrix("nuclear_at_identity", f=lambda np, x: np.linalg.norm(x, "nuc"), x=Q, expected=Q),
    matrix("spectral_tie", f=lambda np, x: np.linalg.norm(x, 2), x=Q, expected=Q / 4),
    matrix("nuclear_rank_one", f=lambda np, x: np.linalg.norm(x, "nuc"), x=[[1.0, 2], [2, 4]],
           expected=[[0.2, 0.4], [0.4, 0.8]]),
    matrix("svdvals_graded", f=lambda np, x: np.linalg.svdvals(np.diag(x)), x=[1, -1e-20], expected=diag([1, -1])),
    matrix("svdvals_zero_second", f=lambda np, t: np.linalg.svdvals(np.array([[1, t], [t, 0]]))[1], x=0.0,
           expected=2, order=2, may_refuse=True),
    matrix("svd_repeated_rebuild", f=lambda np, t: rebuilt(np, Q + t * B), x=0.0, expected=B, may_refuse=True),
    matrix("svd_zero_rebuild", f=lambda np, t: rebuilt(np, STACK[0] + t * B), x=0.0, expected=B, may_refuse=True),
    matrix("svd_tall_zero_rebuild", f=lambda np, t: rebuilt(np, (STACK[0] + t * B)[:, :2]), x=0.0,
           expected=B[:, :2], may_refuse=True),
    matrix("svd_hermitian_zero_rebuild", f=lambda np, t: rebuilt(np, diag([0.0, 1, 2, 3]) + t * S, hermitian=True),
           x=0.0, expected=S, may_refuse=True),
    matrix("svd_null_vector", f=null_vector, x=0.0, expected=-1 / 3),
    matrix("svd_top_of_rank_one", f=lambda np, x: np.linalg.svd(np.outer(x, B[0]))[0][0, 0] ** 2, x=[3.0, 4, 0],
           expected=[96 / 625, -72 / 625, 0]),
    matrix("svd_top_of_rank_one_second", f=lambda np, t: np.linalg.svd(np.outer([1, t, 0], B[0]))[0][0, 0] ** 2,
           x=0.0, expected=-2, order=2, may_refuse=True),
    matrix("svd_tall_default", f=lambda np, x: (np.linalg.svd(x)[1] ** 2).sum(), x=STACK.reshape(-1, 2),
           expected=2 * STACK.reshape(-1, 2)),
    matrix("qr_deficient", f=lambda np, t: np.linalg.qr(numpy.ones((3, 2)) + t * eye(3, 2))[1][:, 1], x=0.0,
           expected=[-(3**-0.5), nan]),
    matrix("qr_singular_square", f=lambda np, t: np.matmul(*np.linalg.qr(STACK[0, :, ::-1] + t * B)), x=0.0,
           expected=B),
    matrix("qr_identity", f=lambda np, t: np.matmul(*np.linalg.qr(eye(4) + t * B)), x=0.0, expected=B),
    matrix("pinv_identity_second", f=lambda np, t: np.linalg.pinv(eye(4) + t * B, rcond=1e-9), x=0.0,
           expected=2 * B @ B, order=2),
    matrix("pinv_rank_one_second", f=lambda np, t: np.linalg.pinv(t * numpy.ones((4, 3)), rcond=1e-9), x=1.0,
           expected=full((3, 4), 1 / 6), order=2),
    matrix("pinv_of_zeros", f=lambda np, t: np.linalg.pinv(t * numpy.zeros((2, 3))), x=1.0,
           expected=numpy.zeros((3, 2))),
    matrix("pinv_ill_conditioned", f=lambda np, t: 1e-7 * np.linalg.pinv(t * (Q[:, :2] * [1, 1e-7]) @ P[:2, :2]),
           x=1.0, expected=-1e-7 * numpy.linalg.inv(P[:2, :2]) @ (Q[:, :2] / [1, 1e-7]).T, atol=1e-7),
    matrix("lstsq_repeated_column", f=lambda np, t: np.linalg.lstsq(t * numpy.ones((3, 2)), [1.0, 2, 3])[0], x=1.0,
           expected=[2, 2], order=2),
    matrix("cond_singular", f=lambda np, t: np.linalg.cond(diag([1.0, 0]) * t, 1), x=1.0, expected=nan),
    matrix("empty_matrices", f=lambda np, t: t * np.linalg.det(t * eye(0)) + np.linalg.norm(t * eye(0))
           + np.linalg.eigh(t * eye(0))[1].sum() + np.linalg.svdvals(t * eye(0)).sum(), x=1.0, expected=1),
    *(norm(f"norm_{p}_at_zero", f=lambda np, x, p=p: np.linalg.norm(x, p), x=[0.0, 0], expected=[0, 0])
      for p in (1, 2, 3, 1.5, 0.5, -1, numpy.inf, -numpy.inf, 0)),
    *(norm(f"matrix_norm_{p}_at_zero", f=lambda np, x, p=p: np.linalg.norm(x, p), x=0 * Q, expected=0 * Q)
      for p in ("fro", "nuc", 1, 2, -2, numpy.inf)),
    *(norm(f"norm_{p}_squared_second", f=lambda np, t, p=p: np.linalg.norm(t * B[0], p) ** 2, x=0.0, expected=nan,
           order=2) for p in (1, 2, 3, numpy.inf)),
    *(norm(f"matrix_norm_{p}_squared_second", f=lambda np, t, p=p: np.linalg.norm(t * B, p) ** 2, x=0.0, expected=nan,
           order=2) for p in ("fro", "nuc", 2)),
    norm("norm_3_zero_entry_second", f=lambda np, t: np.linalg.norm([1, t], 3), x=0.0, expected=0, order=2),
    norm("norm_complex_zero", f=lambda np, x: np.linalg.norm(x * 1j) + x[0], x=[0.0, 0], expected=[1, 0]),
    norm("norm_tiny", f=lambda np, x: np.linalg.norm(x), x=[3e-200, 4e-200], expected=[0.6, 0.8]),
    norm("norm_huge", f=lambda np, x: np.linalg.norm(x, axis=0), x=[3e200, 4e200], expected=[0.6, 0.8]),
    norm("norm_zero_diagonal_second", f=lambda np, x: np.linalg.norm(x[:, None] - x, axis=-1).sum(),
         x=[[0.0, 0], [2, 0]], expected=numpy.kron([[1, -1], [-1, 1]], diag([0, 1])).reshape(2, 2, 2, 2), order=2),
]  # fmt: skip
