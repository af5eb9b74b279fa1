"""The shops that one Airflow runs: that of a config, or those of a folder of configs."""

from collections import Counter
from importlib import import_module
from typing import NamedTuple

from pipeline.config import Config
from pipeline.config.loading import config_files, load_config, named_config
from pipeline.config.sections import is_url
from pipeline.errors import InputError


class Shop(NamedTuple):
    config: Config
    prefix: str  # of its DAGs' ids


def load_shops() -> tuple[list[Shop], list[str]]:
    """The shops, and what is wrong with each config that is left out: it stops no other shop."""
    if not named_config().is_dir():
        return [Shop(load_config(), "nightrec")], []
    configs, problems = [], []
    for file in config_files():
        try:
            if (config := load_config(file)).airflow.kubernetes:
                import_module("pipeline.scheduling.pods")  # it needs a provider
            configs.append(config)
        except InputError as error:
            problems.append(str(error))
    names, homes = Counter(each.name for each in configs), Counter(map(_home, configs))
    shared = [each for each in configs if names[each.name] > 1 or homes[_home(each)] > 1]
    problems += [f"{each.file}: another config has the same name or home." for each in shared]
    return [Shop(each, f"nightrec_{each.name}") for each in configs if each not in shared], problems


def _home(config: Config) -> str:
    return config.home.rstrip("/") if is_url(config.home) else str(config.home_path)
