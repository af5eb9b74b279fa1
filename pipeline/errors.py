"""Failures that the user can mend. They are shown without a traceback and never retried."""


class NightrecError(Exception):
    exit_status = 1


class InputError(NightrecError):
    """Bad usage, config or input."""

    exit_status = 2


class GateError(NightrecError):
    """A gate blocked the night."""

    exit_status = 3
