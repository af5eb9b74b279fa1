"""Failures that the user can mend. They are shown without a traceback."""

from models.errors import ModelError


class NightrecError(Exception):
    exit_status = 1


class InputError(NightrecError):
    """Bad usage, config or input."""

    exit_status = 2


class DamageError(NightrecError):
    """A stored file is missing, cut short or unreadable."""

    def __init__(self, file: object, advice: str) -> None:
        super().__init__(file, advice)

    def __str__(self) -> str:
        return "{} is damaged or missing.\n{}".format(*self.args)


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
