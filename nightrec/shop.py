"""The functions that `import nightrec` offers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from nightrec.id_types import with_given_id_types
from pipeline import api
from pipeline.config.loading import DEFAULT_FILE, load_config
from pipeline.errors import InputError
from pipeline.experiments.ranking import LocalRanker
from pipeline.migration import migrate
from pipeline.project import Project
from pipeline.runtime.logs import showing_progress
from pipeline.sources.normalisation import common_steps, normalised_id
from pipeline.tables.declarations import LIVE

Id = str | int | float


@dataclass(frozen=True)
class Shop:
    """A project: its config, and what its nights have stored."""

    _project: Project

    def table(self, name: str) -> pd.DataFrame:
        """Read a whole table, such as `live`, in the order of its key."""
        rows = api.read_table(self._project, name).to_pandas()
        return with_given_id_types(rows, self._project.config)

    def rank(
        self, user: Id | None = None, items: Iterable[Id] = (), basket: Iterable[Id] = ()
    ) -> pd.DataFrame:
        """Order `items` for a user; without any, say what to add to their `basket`.

        Returns item_id and score, best first. The first call loads the live release.
        """
        if isinstance(items, str) or isinstance(basket, str):
            raise InputError("items and basket are lists of ids.\nPut a single id in brackets.")
        given = {self._as_stored("item", each): each for each in items}
        user_id = "" if user is None else self._as_stored("user", user)
        in_basket = [self._as_stored("item", each) for each in basket]
        rows = self._ranker(user_id, list(given), in_basket).to_pandas()
        if given:
            return rows.assign(item_id=rows.item_id.map(given))
        return with_given_id_types(rows, self._project.config)

    @cached_property
    def _ranker(self) -> LocalRanker:
        return LocalRanker(self._project)

    def _as_stored(self, role: str, id_: Id) -> str:
        """As ingest reads an id: a float that is whole has no decimals, and `normalise` holds."""
        text = str(int(id_) if isinstance(id_, float) and id_.is_integer() else id_)
        return normalised_id(text, common_steps(self._project.config, role))


def open(config: str | Path = DEFAULT_FILE) -> Shop:
    """Open a project by its config file, or by the folder that holds its nightrec.yaml."""
    path = Path(config)
    project = Project(load_config(path / DEFAULT_FILE if path.is_dir() else path))
    with showing_progress():
        migrate(project)
    return Shop(project)


def recommend(
    events: api.Frame,
    folder: str | Path,
    items: api.Frame | None = None,
    users: api.Frame | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    day: date | None = None,
    table: str = LIVE.name,
) -> Any:
    """Run a night on the whole log in `events`, and return `table` as the same kind of frame.

    `folder` keeps the frames, the config and the project, so a later call starts from the champion.
    The first call, and any with `settings`, writes the config as `nightrec init` does: `settings`
    is its `--set`, such as {"publish.k": 20}. Ids come back in the type that they were given.
    """
    with showing_progress():
        rows = api.recommend(events, folder, items, users, settings=settings, day=day, table=table)
    return with_given_id_types(rows, load_config(Path(folder, DEFAULT_FILE)))
