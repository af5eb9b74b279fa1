"""What a config must be like to travel in a pod, whose spec many can read."""

import re
from collections.abc import Iterator
from typing import Any

SECRET_KEY = re.compile(r"password|secret|token|credential|(access|api|account)[._]?key$", re.I)
SECRET_IN_URL = re.compile(r"://[^/\s:@]*:[^\s@]+@|password=[^&;\s]", re.I)
SECRET_URLS = ("alerts.webhook", "alerts.notify")
NAMES_OF_SECRETS = ("airflow.kubernetes.secrets", "airflow.kubernetes.image_pull_secrets")


def written_secrets(settings: Any, key: str = "") -> Iterator[str]:
    """The keys whose value is a secret itself, and not the `${NAME}` of one."""
    if key.startswith(NAMES_OF_SECRETS):
        return
    if isinstance(settings, dict):
        for name, each in settings.items():
            yield from written_secrets(each, f"{key}.{name}".lstrip("."))
    elif isinstance(settings, list):
        for each in settings:
            yield from written_secrets(each, key)
    elif isinstance(settings, str):
        is_named = SECRET_KEY.search(key) and not key.endswith(
            ("_FILE", "_CREDENTIALS", "provider")
        )
        is_secret = (is_named and not key.startswith(("clicks", "lists"))) or key in SECRET_URLS
        rest = re.sub(r"\$\{\w+\}", "", settings)
        if SECRET_IN_URL.search(rest) or (is_secret and rest == settings):
            yield key
