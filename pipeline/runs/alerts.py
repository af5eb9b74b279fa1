"""One alert for each failed night: JSON to a webhook, and text to whatever Apprise reaches."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from typing import Any

from pipeline.config.secrets import with_secrets, without_secrets
from pipeline.errors import GateError, InputError
from pipeline.project import Project

log = logging.getLogger(__name__)

ATTEMPTS, TIMEOUT_SECONDS = 3, 10
LONGEST_MESSAGE = 2000

Failure = dict[str, Any]


def in_words(error: BaseException | str) -> str:
    return without_secrets(str(error) or type(error).__name__)[:LONGEST_MESSAGE]


def describe(day: date | None, step: str, error: BaseException | str) -> Failure:
    gate = error if isinstance(error, GateError) else GateError("")
    return {
        "date": day and str(day),
        "step": step,
        "check": gate.check,
        "seen": gate.seen,
        "message": in_words(error),
    }


@contextmanager
def alerting(
    project: Project, day: date | None, step: str, backfill: bool = False
) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        send(project, describe(day, step, error), backfill)
        raise


@contextmanager
def recording(project: Project, day: date | None, step: str) -> Iterator[None]:
    """Record a failure for `nightrec alert` to send later, as the step may still be retried."""
    project.storage.delete(_key(day, step))
    try:
        yield
    except Exception as error:
        with suppress(OSError):  # the disk may be full
            project.storage.write_json(_key(day, step), describe(day, step, error))
        raise


def recorded(project: Project, day: date | None, step: str) -> Failure:
    read = project.storage.read_json
    found = read(_key(day, step)) or read(_key(None, step))
    failure = found or describe(day, step, "It was killed or timed out; see the task's log.")
    return failure | {"date": day and str(day)}


def _key(day: date | None, step: str) -> str:
    return f"failures/{day or 'undated'}-{step}.json"


def send(project: Project, failure: Failure, backfill: bool = False) -> bool:
    """Send the alert to each destination, and return whether all took it. It never raises."""
    config, day = project.config, failure["date"]
    command = "nightrec run" + (f" --date {day}" if day else "") + " --backfill" * backfill
    night = f"the night of {day}" if day else "the night"
    text = (
        f"{config.name}: {night} failed in {failure['step']}.\n"
        f"{failure['message']}\nOnce that is mended: {command}"
    )
    # Chat tools read <...> as a link or a mention, and the message may quote a source row.
    text = text.replace("<", "\u2039").replace(">", "\u203a")
    body = failure | {"project": config.name, "next_command": command, "text": text}
    sent = [_post(config.alerts.webhook, body)] if config.alerts.webhook else []
    for index, url in enumerate(config.alerts.notify):
        sent.append(_notify(url, f"alerts.notify[{index}]", text))
    return all(sent)


def _notify(url: str, key: str, text: str) -> bool:
    from apprise import Apprise, NotifyFormat, NotifyType

    logging.getLogger("apprise").propagate = False  # its messages hold parts of the URL
    title, _, body = text.partition("\n")
    try:
        if not (service := Apprise()).add(with_secrets(url, key)):
            raise InputError("Apprise does not know this kind of URL, or it lacks a part.")
        if service.notify(body, title, NotifyType.FAILURE, NotifyFormat.TEXT):
            return True
        cause = "the service did not answer, or refused it"
    except Exception as error:
        cause = _cause(error)
    log.warning("the alert could not be sent to %s: %s", key, cause)
    return False


def _post(webhook: str, body: dict[str, Any]) -> bool:
    import requests
    from requests.adapters import HTTPAdapter, Retry

    # A request that may have arrived is not repeated.
    retries = Retry(
        ATTEMPTS, read=0, backoff_factor=1, status_forcelist=(429, 503), allowed_methods=None
    )
    try:
        url = with_secrets(webhook, "alerts.webhook")
        with requests.Session() as session:
            session.mount(url.partition("//")[0] + "//", HTTPAdapter(max_retries=retries))
            session.post(url, json=body, timeout=TIMEOUT_SECONDS).raise_for_status()
    except (requests.RequestException, InputError) as error:
        log.warning("the alert could not be sent to alerts.webhook: %s", _cause(error))
        return False
    return True


def _cause(error: Exception) -> str:
    """Why an alert was not sent. A library's own text is left out, as it holds the secret URL."""
    return str(error) if isinstance(error, InputError) else type(error).__name__
