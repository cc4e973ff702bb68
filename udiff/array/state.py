"""What a DiffArray holds: an immutable state, or a window on memory that others may write."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from udiff.array import levels
from udiff.array.ledger import Ledger
from udiff.array.levels import clock
from udiff.boxes import Array, Box, Shape, innermost, value_of
from udiff.devices import admitted
from udiff.rules.kinds import Step
from udiff.tangents import kernels
from udiff.tangents.placement import placed
from udiff.tangents.reordering import once_wide

State = tuple[Array, Any, int]
"""`(value, tangent, level)`; a constant has no tangent and level 0."""
Steps = tuple[Any, Step] | None
"""How a view is reached from its memory, as a linked list with the last step first."""

ndarray, new = np.ndarray, object.__new__
_NOT_DUCKS = (np.generic, Box)


class Memory:
    """The contents shared by an array and its views."""

    __slots__ = ("_positions", "born", "is_callers", "ledger", "shape", "state", "version")

    def __init__(self, state: State, born: int, is_callers: bool = False) -> None:
        self.state: State | None = state
        self.shape: Shape = state[0].shape
        self.born = born
        self.is_callers = is_callers  # the value is an ndarray that someone else may write
        self.ledger: Ledger | None = None
        self.version = 0
        self._positions: Array = None

    @property
    def positions(self) -> Array:
        if self._positions is None:
            self._positions = np.arange(math.prod(self.shape)).reshape(self.shape)
        return self._positions

    def settled(self) -> State:
        if self.state is None:
            assert self.ledger is not None
            self.replace(self.ledger.small_state() or state_of(self.ledger.contents()[...]), self.born)
        assert self.state is not None
        return self.state

    def replace(self, state: State, born: int) -> None:
        self.state, self.ledger, self.born = state, None, born
        self.version += 1

    def write(self, key: Any, piece: Array) -> None:
        ledger = self.ledger or Ledger(as_value(self.settled()))
        ledger.write(key, piece)
        self.state, self.ledger, self.born = None, ledger, clock[0]
        self.version += 1
        if ledger.is_overgrown:
            self.settled()


class Carrier(Box):
    """The data of a DiffArray. Read it as `array._state or array._read()`."""

    __slots__ = ("__dict__", "__weakref__", "_born", "_state")  # the dict is made only when it is needed
    _rank = 1
    array_type: ClassVar[type[Carrier]]
    scalar_type: ClassVar[type[Carrier]]

    _state: State | None
    _born: int
    # Set, in place of _state, once the array has views or has been written to:
    _memory: Memory | None = None
    _steps: Steps = None
    _shape: Shape
    _dtype: np.dtype[Any]
    _seen: tuple[int, State] | None = None
    _writeable = True
    _by_position = True

    @property
    def shape(self) -> Shape:
        return self._state[0].shape if self._state else self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._state[0].dtype if self._state else self._dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _read(self) -> State:
        memory = self._memory
        assert memory is not None
        if self._steps is None:
            return memory.state or memory.settled()
        if self._seen is None or self._seen[0] != memory.version:
            if memory.ledger is not None and self._by_position and 2 * self.size <= math.prod(memory.shape):
                state = state_of(memory.ledger.read(self._replayed(memory.ledger.sources))[...])
            else:
                state = memory.settled()
                for step in self._route():
                    state = take_step(state, step)
            self._seen = (memory.version, state)
        return self._seen[1]

    def _at_hand(self) -> State | None:
        """The state of an array with shared memory, unless reading it would settle pending writes."""
        return None if self._memory.ledger else self._read()  # type: ignore[union-attr]

    def _route(self) -> list[Step]:
        route, steps = [], self._steps
        while steps is not None:
            steps, step = steps
            route.append(step)
        return route[::-1]

    def _replayed(self, labels: Array) -> Array:
        """This view of a plain array that is shaped like its memory."""
        for step in self._route() if self._steps else ():
            labels = step.of_value(labels)
        return labels

    def _shared_memory(self) -> Memory:
        if self._memory is None:
            assert self._state is not None
            self._shape, self._dtype = self.shape, self.dtype
            self._memory = Memory(self._state, self._born)
            self._state = None
        return self._memory

    def _become(self, state: State) -> None:
        """Take new contents, and stop sharing memory."""
        self._state, self._born = state, clock[0]
        if self._memory is not None:
            self._memory = self._steps = self._seen = None
            self._writeable = self._by_position = True

    @property
    def _is_callers(self) -> bool:
        return self._memory is not None and self._memory.is_callers

    def _own_state(self) -> State:
        state = self._state or self._read()
        return (state[0].copy(order="K"), None, 0) if self._is_callers else state

    def _frozen(self) -> Carrier:
        copy = new(type(self))
        copy._state, copy._born = self._state or self._own_state(), clock[0]
        return copy

    def _value(self) -> Array:
        return value_of((self._state or self._read())[0])

    def _innermost(self) -> Array:
        return innermost((self._state or self._read())[0])

    def _all_finite(self) -> bool:
        value, tangent, _ = self._state or self._read()
        return kernels.all_finite(value) and (tangent is None or tangent.all_finite())

    def _is_moving(self) -> bool:
        return bool((self._state or self._read())[2])

    def _has_derivative(self) -> bool:
        """Whether anyone could still read a derivative from this array."""
        array: Array = self
        known: dict[int, int] = {}
        while isinstance(array, Carrier):
            array, tangent, level = array._state or array._read()
            if not level or not levels.is_open(level):
                continue
            if level % levels.FRAME == 0:
                return True
            if level % levels.FRAME == levels.UNKNOWN:
                known = levels.known_orders(tangent)
            elif any(known.get(v.seed.start, 1) for v in levels.variables_in(tangent.basis_in_use())):
                return True
        return False


def is_scalar(value: Array) -> bool:
    """Whether `value` stands for one of NumPy's immutable scalars, rather than a 0-d array."""
    return not value.shape and type(innermost(value)) is not ndarray


def wrap(value: Array, tangent: Any = None, level: int = 0) -> Any:
    """A new DiffArray that takes over `value`."""
    if type(value) is ndarray:
        array = new(Carrier.array_type)
    else:
        if isinstance(value, Carrier):
            if tangent is None:
                return value._frozen()
            value = value if value._is_moving() else value._own_state()[0]
        elif not isinstance(value, _NOT_DUCKS):
            value = admitted(value)
            tangent = tangent and placed(tangent, value)
        array = new(Carrier.scalar_type if is_scalar(value) else Carrier.array_type)
    array._state, array._born = (value, tangent, level if tangent else 0), clock[0]
    return array


def borrow(value: Array) -> Any:
    """A DiffArray on a caller's ndarray. It sees their writes, and takes no derivative."""
    array = wrap(value)
    array._shared_memory().is_callers = True
    array._writeable = value.flags.writeable
    return array


def state_of(array: Array) -> State:
    return array._own_state() if isinstance(array, Carrier) else (array, None, 0)


def as_value(state: State) -> Array:
    """The state as an operand for a higher level: plain if it is constant."""
    return wrap(*state) if state[2] else state[0]


def take_step(state: State, step: Step) -> State:
    value, tangent, level = state
    value, tangent = step.of_value(value), tangent and (step.of_tangent or step.of_value)(tangent)
    return (value, once_wide(tangent, value), level) if tangent else state_of(value)


def read_only(value: Array) -> Array:
    if type(value) is ndarray:
        value = value.view()
        value.flags.writeable = False
    return value
