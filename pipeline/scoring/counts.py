"""A night's counts, kept in its folder, so that training, evaluation and publishing share them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from models.data.dataset import Dataset
from pipeline.config import Config
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.runs.results import SequencesResult
from pipeline.runtime.places import Mirror, fetched
from pipeline.scoring.products import unavailable_items
from pipeline.scoring.training_data import snapshots_content

if TYPE_CHECKING:
    from models.base import Model
    from models.counts.counts import Counts, CountsOf

VERSION = 1  # raise it when the same events would give other counts
DONE = "done.json"


def counted_with(night: Night) -> str:
    """Changes with all that decides a night's counts, beside its sequences."""
    config, project = night.config, night.project
    unavailable = sorted(unavailable_items(project))
    split = config.evaluation.model_dump(exclude={"k", "max_users"}), config.publish.exclude_seen
    return fingerprint(VERSION, snapshots_content(project), unavailable, config.training, split)


def horizons_of(config: Config) -> list[int]:
    """In days, of the counts that the models read."""
    days = config.evaluation.days if config.evaluation.split == "time" else None
    return sorted(
        {h for each in config.model_settings.values() if (h := each.counts_horizon(days))}
    )


def with_counts(
    models: "dict[str, Model]", data: Dataset, counter: "CountsOf"
) -> "dict[str, Model]":
    """Give the counts of `data` to the stages that were stored without any."""
    return {n: m.recounted(data, counter) if m.lacks_counts else m for n, m in models.items()}


class Extent(NamedTuple):
    """Tells apart what a night counts, each of which is a start of its histories."""

    events: int
    clicks: int
    new_items: int

    @classmethod
    def of(cls, data: Dataset) -> "Extent":
        histories = data.histories
        return cls(len(histories.items), int(histories.clicked.sum()), len(data.new_items))


@dataclass(frozen=True)
class NightCounts:
    """The counts of the night's log, whole or up to a window's start."""

    night: Night

    def __call__(self, data: Dataset, horizon_days: int) -> "Counts":
        """Read the counts if the step `counts` has stored them, or else count."""
        from models.counts.counting import count_data
        from models.counts.files import load_counts

        storage, key = self.night.project.storage, self._key(Extent.of(data), horizon_days)
        if self._log and storage.read_json(f"{key}/{DONE}"):
            with storage.scratch() as scratch:
                if counts := load_counts(fetched(storage.path(key), scratch)):
                    return counts
        return count_data(data, horizon_days)

    def store(self, counts: "Counts", extent: Extent) -> str:
        """Returns the key of the file that marks the counts as whole."""
        from models.counts.files import save_counts

        storage, key = self.night.project.storage, self._key(extent, counts.horizon_days)
        with storage.scratch() as scratch:
            folder = Mirror(storage.path(key), scratch, pull=False)
            save_counts(counts, folder.path)
            folder.push()
        storage.write_json(f"{key}/{DONE}", {"format": VERSION})
        return f"{key}/{DONE}"

    def _key(self, extent: Extent, horizon_days: int) -> str:
        return self.night.key("counts", fingerprint(self._log, extent, horizon_days))

    @cached_property
    def _log(self) -> str | None:
        """Names the log. None where the night's records are gone, though its sequences are not."""
        found = self.night.find(SequencesResult)
        if found is None:
            return None
        return fingerprint(found.fingerprint, found.tables, counted_with(self.night))
