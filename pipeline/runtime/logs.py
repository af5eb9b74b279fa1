"""Progress goes to standard error, with no secret in it."""

import logging
import sys

from pipeline.config.secrets import without_secrets


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


def log_to_stderr(level: int = logging.INFO) -> None:
    handler, log = logging.StreamHandler(sys.stderr), logging.getLogger("pipeline")
    handler.setFormatter(_Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(level)
