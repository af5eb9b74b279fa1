class ModelError(Exception):
    """The data or the settings do not allow what was asked; the message says what to change."""


class NotFiniteError(ArithmeticError):
    """A loss or a score was NaN or infinite."""
