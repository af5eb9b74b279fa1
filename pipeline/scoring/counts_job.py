"""The tasks that count a night's log. Each holds one part of the users, or sums by item.

They hand their results on as files, so the driver holds neither.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from models.counts import counting
from models.counts.counts import Counts
from models.counts.files import load_counted, load_counts, save_counted, save_counts
from models.counts.log import Counted, Log
from models.data.dataset import NONE, Dataset, Entities
from models.data.files import SIDES, ids_of, load_dataset, save_dataset
from models.data.histories import Histories
from models.data.vocabulary import Vocabulary, parts_of
from models.evaluation.splits import Split
from pipeline.config import Config
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runtime.places import Mirror, Place, fetched
from pipeline.scoring.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.scoring.counts import Extent, NightCounts, horizons_of
from pipeline.scoring.spread import spread_of
from pipeline.scoring.training_data import (
    USERS_PER_BATCH,
    cleaned,
    described,
    load_split,
    part_count,
    sequence_files,
    split_of,
)

SPANS = ("holdout", "served")  # up to the test window, and whole
SUMS = "sums.safetensors"


def count_night(night: Night) -> list[str]:
    """Store the night's counts, and return the keys of the files that mark them as whole."""
    project, spread = night.project, spread_of(night.project)
    clicked = sequence_files(night).dataset().to_batches(["clicked"], batch_size=USERS_PER_BATCH)
    events = sum(pc.sum(pc.list_value_length(each[0])).as_py() or 0 for each in clicked)
    parts = range(part_count(project, events))
    if len(parts) == 1:
        return spread(partial(_count_whole, night.config), [night.date])[0]
    with project.storage.scratch() as scratch:
        job, keys = _Job(night.config, night.date, project.storage.shared(scratch), parts), []
        spread(job.shuffle, parts)
        sizes = np.array(spread(job.clean, parts))
        for span, (lengths, clicks, ends) in zip(SPANS, sizes.transpose(1, 2, 0), strict=True):
            filled, now = np.flatnonzero(lengths).tolist() or [0], int(ends.max())
            extent = Extent(int(lengths.sum()), int(clicks.sum()), 0)
            for horizon in horizons_of(night.config):
                count = _Count(job, span, horizon, filled)
                (new_items,) = spread(count.write_blank, [now])
                spread(count.first_pass, filled)
                spread(count.add_up, ["first"])
                spread(count.second_pass, filled)
                keys += spread(count.finish, [extent._replace(new_items=new_items)])
        return keys


def _spans(split: Split) -> dict[str, Dataset]:
    return dict(zip(SPANS, (split.test.before, split.test.data), strict=True))


def _count_whole(config: Config, day: date) -> list[str]:
    """A log of one part needs no files between the passes."""
    stored = NightCounts(night := Night(Project(config), day))
    return [
        stored.store(counting.count_data(data, horizon), Extent.of(data))
        for data in _spans(load_split(night)).values()
        for horizon in horizons_of(config)
    ]


@dataclass(frozen=True)
class _Job:
    config: Config
    day: date
    shared: Place
    parts: range

    @property
    def night(self) -> Night:
        return Night(Project(self.config), self.day)

    def shuffle(self, task: int) -> None:
        """Deal the rows of this task's share of the files out to the parts."""
        files = sequence_files(self.night)
        rows = replace(files, paths=files.paths[task :: len(self.parts)]).dataset()
        schema = pa.schema(map(rows.schema.field, HISTORY_COLUMNS))
        with self.writing(f"rows/{task}") as folder, ExitStack() as stack:
            writers = [pq.ParquetWriter(folder / f"{part}.parquet", schema) for part in self.parts]
            for writer in writers:
                stack.callback(writer.close)
            for batch in rows.to_batches(HISTORY_COLUMNS, batch_size=USERS_PER_BATCH):
                own = parts_of(batch["user_id"].to_pylist(), len(self.parts))
                for part in np.unique(own):
                    writers[part].write_batch(batch.filter(own == part))

    def clean(self, part: int) -> list[tuple[int, int, int]]:
        """Store each span of the part. Returns their events, clicks and last times."""
        night, sizes = self.night, []
        data = cleaned(night.project, to_dataset(self._rows(part), self.config.zone))
        for span, own in _spans(split_of(night, data)).items():
            with self.writing(f"{span}/{part}") as folder:
                save_dataset(own.continuing(), folder)
            sizes.append((*Extent.of(own)[:2], int(own.histories.times.max(initial=0))))
        return sizes

    def _rows(self, part: int) -> Iterator[pa.RecordBatch]:
        for task in self.parts:
            with self.reading(f"rows/{task}/{part}.parquet") as file:
                yield from pq.ParquetFile(file).iter_batches(USERS_PER_BATCH)

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        with TemporaryDirectory() as scratch:
            folder = Mirror(self.shared / key, Path(scratch), pull=False)
            folder.path.mkdir(parents=True, exist_ok=True)
            yield folder.path
            folder.push()

    @contextmanager
    def reading(self, key: str) -> Iterator[Path]:
        with TemporaryDirectory() as scratch:
            yield fetched(self.shared / key, Path(scratch))


@dataclass(frozen=True)
class _Count:
    """One span, for one horizon."""

    job: _Job
    span: str
    horizon_days: int
    parts: list[int]  # those that have events

    def write_blank(self, now: int) -> int:
        """Join the parts' users and items. Returns the number of new items."""
        project = self.job.night.project
        ids: dict[str, set[str]] = {side: set() for side in SIDES}
        for part in self.parts:
            for side in SIDES if project.config.users else ["items"]:
                with self.job.reading(f"{self.span}/{part}/{side}.json") as file:
                    ids[side].update(ids_of(file.parent, side))
        users, items = (Entities.plain(Vocabulary().extended(ids[side]).ids) for side in SIDES)
        data = described(project, Dataset(users, items, Histories.empty()), self.job.day)
        data = data if self.span == SPANS[-1] else replace(data, new_items=NONE)
        with self.job.writing(self._key("blank")) as folder:
            save_counts(counting.blank_counts(data, self.horizon_days, now), folder)
        return len(data.new_items)

    def first_pass(self, part: int) -> None:
        blank = self._blank()
        self._write(f"first/{part}", counting.first_pass(blank, self._log(blank, part)))

    def add_up(self, name: str) -> None:
        self._write(f"{name}/all", self._sum(name, self._blank()))

    def second_pass(self, part: int) -> None:
        totals = self._read(blank := self._blank(), "first/all")
        self._write(f"second/{part}", counting.second_pass(blank, self._log(blank, part), totals))

    def finish(self, extent: Extent) -> str:
        totals = self._read(blank := self._blank(), "first/all")
        counts = counting.finished(blank, totals, self._sum("second", blank))
        return NightCounts(self.job.night).store(counts, extent)

    def _key(self, name: str) -> str:
        return f"{self.span}-{self.horizon_days}/{name}"

    def _blank(self) -> Counts:
        with self.job.reading(self._key("blank")) as folder:
            blank = load_counts(folder)
        assert blank
        return blank

    def _log(self, blank: Counts, part: int) -> Log:
        with self.job.reading(f"{self.span}/{part}") as folder:
            histories = load_dataset(folder).histories_in(blank.users, blank.items)
        return counting.log_of(blank, histories, len(self.parts))

    def _sum(self, name: str, blank: Counts) -> Counted:
        return reduce(counting.added, (self._read(blank, f"{name}/{n}") for n in self.parts))

    def _write(self, name: str, counted: Counted) -> None:
        with self.job.writing(self._key(name)) as folder:
            save_counted(counted, folder / SUMS)

    def _read(self, blank: Counts, name: str) -> Counted:
        with self.job.reading(self._key(f"{name}/{SUMS}")) as file:
            return load_counted(file, len(blank.items))
