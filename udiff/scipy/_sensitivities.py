"""The sensitivity equations: a differential equation for the rows of a `Layout`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.integrate
import scipy.sparse
from scipy.sparse.linalg import splu

from udiff.boxes import Array, Box, Function, as_array, quiet
from udiff.scipy._callbacks import DENSE_UP_TO, compiled_when_hot, linearised, numbers, seeded_run
from udiff.scipy._flow import advanced
from udiff.scipy._implicit import implicit, unconverged
from udiff.scipy._jumps import Search
from udiff.scipy._layout import Layout
from udiff.scipy._switches import Lookout
from udiff.tangents import zero
from udiff.tangents.kernels import finished

_TIGHTEST = 1e-11


class Problem:
    """A differential equation, and the larger one that its derivatives obey."""

    def __init__(
        self,
        fun: Function,
        args: Any,
        vectorized: bool,
        method: Any,
        options: dict[str, Any],
        layout: Layout,
        lookout: Lookout,
    ) -> None:
        self.lookout = lookout
        self.fun, self.args, self.vectorized, self.options, self.layout = fun, args, vectorized, options, layout
        self.method = getattr(scipy.integrate, method) if isinstance(method, str) else method

    def slope(self, t: Array, y: Array, args: Any = None) -> Array:
        slope = as_array(self.fun(t, y[:, None] if self.vectorized else y, *(self.args if args is None else args)))
        return slope if slope.shape == y.shape else np.broadcast_to(slope.reshape(-1), y.shape)

    def crossing(self, event: Function, t: float, y: Array) -> Array:
        """The time of an event that SciPy found at `t`, where the state is `y`."""

        def height(at: Array) -> Array:
            return event(at, advanced(self.slope, t, y, at - t), *self.args)

        return implicit("The search for an event", height, t)

    def integrated(self, start: float, stop: float, y0: Array, plain: Any, times: Array, last_state: Array) -> Function:
        """The function that gives the layout's rows at any times, or at some of `times` if they are given."""
        layout, n = self.layout, len(y0)

        def solve(tightening: float) -> Any:
            rows = layout.pack(y0)
            options = {**self.options, **self._tolerances(start, stop, rows, plain), **self._stiff_options(start, rows)}
            options.update(rtol=tightening * options["rtol"], atol=tightening * options["atol"])
            options.pop("jac_sparsity", None)
            if options.get("first_step") and stop != start:
                options["first_step"] = min(options["first_step"], abs(stop - start))
            is_dense = times is None or self.lookout.has_seen()
            result = scipy.integrate.solve_ivp(
                self._slopes(n), (start, stop), rows.reshape(-1), t_eval=times, dense_output=is_dense, **options
            )
            if not result.success:
                raise unconverged("The sensitivity equation of solve_ivp", result.message)
            return solve(tightening) if self.lookout.has_seen() and not is_dense else result

        result = layout.settled(lambda: solve(1.0))
        if self.lookout.has_seen() and start != stop and self._kinks(result.sol, n, last_state):
            # The larger equation jumps there, and a step across a jump underestimates its error a hundredfold.
            rtol = np.min(self.options.get("rtol", 1e-3))
            if rtol > _TIGHTEST:
                result = layout.settled(lambda: solve(max(1e-2, _TIGHTEST / rtol)))
        if times is None:
            return result.sol
        direction = np.sign(stop - start)
        return lambda t: result.y[:, np.searchsorted(direction * times, direction * t)]

    def _kinks(self, solution: Any, n: int, last_state: Array) -> list[float]:
        """When only the highest derivatives of the slope jump. It raises if a lower one does, at a time that moves.

        The path is bent to end in `last_state`, where a moving end takes its slope.
        """
        before, stop = solution.ts[-2:]
        miss = 0 if last_state is None else last_state - solution(stop)[:n]

        def path(t: float) -> Array:
            point = np.concatenate([[t], solution(t)])
            point[1 : n + 1] += max((t - before) / (stop - before), 0) * miss
            return point

        def slope(point: Array) -> Array:
            return self.slope(float(point[0].real), self.layout.unpack(point[1:].reshape((-1, n)).copy()))

        return Search(slope, path, [*solution.ts, *(solution.ts[1:] + solution.ts[:-1]) / 2]).refuse_jumps(
            "The fun of solve_ivp has a {} at t = {:.6g}, whose time moves",
            "Stop there with t_span or a terminal event and start again from the result, giving each piece "
            "a fun without that switch; or use a smooth form.",
        )

    def _slopes(self, n: int) -> Function:
        """The right-hand side of the larger equation, for the layout as it now is."""
        sampled = self.lookout.sampling(self.slope)

        def packed(t: float, rows: Array) -> Array:
            y = self.layout.unpack(rows.reshape((-1, n)).copy())
            is_traced = isinstance(rows, Box)  # what is compiled is not seen again
            return finished(self.layout.pack(self.lookout.look(self.slope, t, y) if is_traced else sampled(t, y)))

        vars(packed)["packs_derivatives"] = True  # so jit may take those of the parameters as constants
        compiled = compiled_when_hot(packed)

        def slopes(t: float, rows: Array) -> Array:
            result = numbers(compiled(t, rows))
            if not np.isfinite(result).all() and np.isfinite(result[0]).all() and np.isfinite(rows).all():
                raise ArithmeticError(f"solve_ivp has no derivative: that of fun is infinite or NaN at t = {t}.")
            return result.reshape(-1)

        return slopes

    def _tolerances(self, start: float, stop: float, rows: Array, plain: Any) -> dict[str, Any]:
        """The states' tolerances for each row, but tighter for derivatives that are on a smaller scale."""
        n = rows.shape[1]
        rtol, atol = self.options.get("rtol", 1e-3), np.broadcast_to(self.options.get("atol", 1e-6), n)
        picked = np.unique(np.linspace(0, len(plain.t) - 1, min(len(plain.t), 4)).astype(int))
        samples = [(start, rows[0]), *((plain.t[i], plain.y[:, i]) for i in picked)]

        def pushes(nudge: float) -> Array:
            slopes = [self.slope(t + nudge * (start - t), y * (1 - nudge)) for t, y in samples]
            return abs(stop - start) * np.array([self.layout.pack(slope) for slope in slopes])

        push, *nudged = (pushes(nudge) for nudge in (0.0, 1e-10, 1e-9))
        reach = np.max(np.abs([rows, *push]), axis=(0, 2), initial=0)
        # A derivative that is only the rounding of a zero changes wildly, and no step would be short enough for it.
        is_signal = np.max(np.abs(nudged - push), axis=(0, 1, 3), initial=0) < 1e-3 * reach
        size = np.max([*(np.abs(y) for _, y in samples), atol / np.maximum(rtol, 1e-14)], initial=0) or 1.0
        scales = np.where(is_signal & (reach < size), reach / size, 1.0)
        # Derivatives start from zero, where a purely relative tolerance allows no error at all.
        atols = np.vstack([atol, np.outer(scales[1:], np.where(atol > 0, atol, np.finfo(float).eps * size))])
        return {"atol": atols.reshape(-1), "rtol": np.tile(rtol, len(rows)) if np.ndim(rtol) else rtol}

    def _stiff_options(self, start: float, rows: Array) -> dict[str, Any]:
        """The method, and the Jacobian of the larger equation if the method uses one."""
        n, is_lsoda = rows.shape[1], issubclass(self.method, scipy.integrate.LSODA)
        if not (is_lsoda or issubclass(self.method, (scipy.integrate.Radau, scipy.integrate.BDF))):
            return {"method": self.method}
        if is_lsoda and (self.options.get("lband"), self.options.get("uband")) != (None, None):
            return {"method": self.method, "jac": lambda t, at: np.tile(self._bands(t, at[:n]), len(rows))}
        terms = self.layout.product_rule()
        is_sparse = rows.size > DENSE_UP_TO and not is_lsoda

        def jacobian(t: float, rows: Array) -> Any:
            """It multiplies a change of the rows by the states' Jacobian, which has derivatives itself."""
            y = self.layout.unpack(rows.reshape((-1, n)).copy())
            _, _, tangent = seeded_run(lambda y: self.slope(t, y), y, n > DENSE_UP_TO)
            down, across, entries = quiet().run((tangent or zero((n,))).stored().triplets)
            entries = self.layout.pack(entries)[terms[1]]
            places = (n * terms[0, :, None] + down).ravel(), (n * terms[2, :, None] + across % n).ravel()
            entries = np.where(np.isfinite(entries) & (across < n), entries, 0)  # they only guide Newton's iteration
            matrix = scipy.sparse.coo_array((entries.ravel(), places), (rows.size, rows.size))
            return matrix.tocsc() if is_sparse else matrix.toarray()

        try:
            jacobian(start, rows)
        except TypeError:  # a user's rule may stop one order short of this
            return {"method": self.method, "jac": None}
        return {"method": _by_blocks(self.method, n) if is_sparse else self.method, "jac": jacobian}

    def _bands(self, t: float, y: Array) -> Array:
        """The states' Jacobian as LSODA takes a banded one. It serves for each row, as the rest has no room."""
        args = numbers(self.args)
        if self.options.get("jac") is not None:
            return self.options["jac"](t, y, *args)
        below, above = (self.options.get(name) or 0 for name in ("lband", "uband"))
        matrix = linearised(lambda y: self.slope(t, y, args), y, True)[1]
        diagonals = [(matrix.diagonal(k), (max(k, 0), max(-k, 0))) for k in range(above, -below - 1, -1)]
        padding = [np.zeros(len(y))] * below if np.lib.NumpyVersion(scipy.__version__) < "1.16.0" else []
        return np.array([np.pad(*diagonal) for diagonal in diagonals] + padding)


def _by_blocks(method: Any, n: int) -> Any:
    """Radau or BDF, factorising only the block of `n` states that their matrices repeat along the diagonal."""

    class ByBlocks(method):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.lu, self.solve_lu = self._factorised, self._solved

        def _factorised(self, matrix: Any) -> Any:
            entries = matrix.tocoo()
            entries.data = np.where(entries.row // n > entries.col // n, entries.data, 0)
            entries.eliminate_zeros()
            return splu(matrix[:n, :n].tocsc()), entries.tocsr()

        def _solved(self, factors: Any, b: Array) -> Array:
            block, below = factors
            x = np.zeros(len(b), np.result_type(b, below.dtype))
            while b.any():  # once for each order: what lies below the diagonal reaches only higher ones
                b = b.reshape((-1, n))
                live, part = b.any(axis=1), np.zeros(b.shape, x.dtype)
                part[live] = block.solve(b[live].T).T
                x, b = x + part.ravel(), -(below @ part.ravel())
            return x

    return ByBlocks
