"""Failures that the user can mend. They are shown without a traceback."""

from models.errors import ModelError


class NightrecError(Exception):
    exit_status = 1


class InputError(NightrecError):
    """Bad usage, config or input."""

    exit_status = 2


class GateError(NightrecError):
    """A gate blocked the night."""

    exit_status = 3

    def __init__(self, message: str, check: str | None = None, seen: object = None) -> None:
        super().__init__(message)
        self.check, self.seen = check, seen


def exit_status(error: BaseException) -> int:
    if isinstance(error, NightrecError):
        return error.exit_status
    return InputError.exit_status if isinstance(error, ModelError) else 1
