"""One alert for each failed night: JSON to a webhook, and text to whatever Apprise reaches."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from pipeline.config.secrets import with_secrets
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runs.failures import Failure, describe

log = logging.getLogger(__name__)

ATTEMPTS, TIMEOUT_SECONDS = 3, 10


@contextmanager
def alerting(
    project: Project, day: date | None, step: str, backfill: bool = False
) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        send(project, describe(day, step, error), backfill)
        raise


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
