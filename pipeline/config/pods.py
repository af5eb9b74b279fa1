"""What a config must be like to travel in a pod, whose spec many can read."""

import re
from collections.abc import Iterator
from typing import Any

SECRET_KEY = re.compile(
    r"([._](pass(word)?|secret|token|(access|api|secret)[._]?key)|\.account\.key\..*)$", re.I
)
SECRET_IN_URL = re.compile(r"://[^/\s:@]*:[^\s@/?]+@|password=[^&;\s]", re.I)
SECRET_URLS = ("alerts.webhook", "alerts.notify")
NAMES = re.compile(r"^(clicks|lists|airflow\.kubernetes\.secrets)\.|secretKeyRef")  # and no values
POD_VARIABLES = "airflow.kubernetes.env."


def written_secrets(settings: Any, key: str = "") -> Iterator[str]:
    """The keys whose value is a secret itself, and not the `${NAME}` of one."""
    if NAMES.search(key):
        return
    if isinstance(settings, dict):
        for name, each in settings.items():
            yield from written_secrets(each, f"{key}.{name}".lstrip("."))
    elif isinstance(settings, list):
        for each in settings:
            yield from written_secrets(each, key)
    elif isinstance(settings, str):
        is_secret = SECRET_KEY.search(key) or key in SECRET_URLS
        # Nothing fills in a pod's own variables.
        rest = settings if key.startswith(POD_VARIABLES) else re.sub(r"\$\{\w+\}", "", settings)
        if SECRET_IN_URL.search(rest) or (is_secret and rest == settings):
            yield key
