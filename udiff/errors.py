"""The errors that udiff raises in place of a wrong number."""


class DroppedDerivativeError(TypeError):
    """An operation would have lost a derivative."""


class NoRuleError(TypeError, NotImplementedError):
    """A function, or one of its arguments, has no differentiation rule."""


class UnknownDerivativeError(ValueError):
    """A derivative was read that was never computed."""


class HiddenSlopeError(ValueError):
    """A test for equality picked a branch that hides the slope."""


class TooLargeError(MemoryError):
    """A derivative would not fit in memory."""
