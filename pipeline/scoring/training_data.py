"""A night's tables as a data set and its split."""

from dataclasses import replace
from datetime import date, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from models.data.dataset import Dataset, Entities
from models.data.features import encode_features
from models.data.outliers import without_outliers
from models.data.products import Products
from models.data.text import encode_texts
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.evaluation import splits
from pipeline.config.sources import Items
from pipeline.histories.labels import labels_as_of
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import files_fingerprint, fingerprint
from pipeline.scoring.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.scoring.products import products_of, unavailable_items
from pipeline.tables.declarations import (
    ITEM_EDGES,
    ITEMS,
    SEQUENCES,
    SNAPSHOTS,
    USER_EDGES,
    USERS,
    Table,
)
from pipeline.tables.files import Files

if TYPE_CHECKING:
    from models.base import Model

USERS_PER_BATCH = 4096
TEXT_COLUMNS = ("title", "description")


def sequence_files(night: Night) -> Files:
    return night.project.tables.files(SEQUENCES).only(date=night.date)


def snapshots_content(project: Project) -> str:
    """Changes with what models learn from the item, user and edge files, and with how they do."""
    config = project.config
    contents = [project.tables.note(table).get("content") for table in SNAPSHOTS]
    features = [source and source.features for source in (config.items, config.users)]
    encoder = config.items and _encoder(project, config.items)
    if encoder and (folder := Path(encoder)).is_dir():
        encoder = files_fingerprint(filter(Path.is_file, folder.rglob("*")))
    return fingerprint(contents, features, encoder)


def load_split(night: Night) -> splits.Split:
    return split_of(night, nights_data(night))


def nights_data(night: Night) -> Dataset:
    """Steps that run in one process load it once."""
    project, files = night.project, sequence_files(night)
    source = project, files.paths, snapshots_content(project)
    if night.loaded.get("source") != source:
        night.loaded.clear()
        night.loaded.update(data=load_data(project, files), source=source)
    data: Dataset = night.loaded["data"]
    return data.with_histories(data.histories.uncached())


def split_of(night: Night, data: Dataset) -> splits.Split:
    settings, exclude_seen = night.config.evaluation, night.config.publish.exclude_seen
    if settings.split == "leave_one_out":
        return splits.leave_one_out(data, exclude_seen)
    if settings.split == "user_fraction":
        return splits.user_fraction(data, settings.fraction, exclude_seen)
    return splits.by_time(data, night.end_time, settings.days, settings.min_users, exclude_seen)


def load_data(project: Project, sequences: Files) -> Dataset:
    day = max(map(date.fromisoformat, sequences.values("date")), default=date.min)
    return for_training(project, read_sequences(sequences, project.config.zone), day)


def read_sequences(sequences: Files, zone: tzinfo) -> Dataset:
    batches = sequences.dataset().to_batches(HISTORY_COLUMNS, batch_size=USERS_PER_BATCH)
    return to_dataset(batches, zone)


def for_training(project: Project, data: Dataset, day: date) -> Dataset:
    """The log as counts, training and evaluation read it: on products, and without outliers.

    The histories are in a fixed order, and users and items have their features and edges.
    """
    parts = part_count(project, len(data.histories.items))
    return described(project, cleaned(project, data, parts), day)


def part_count(project: Project, events: int) -> int:
    return max(-(-events // project.config.training.part_events), 1)


def cleaned(project: Project, data: Dataset, parts: int = 1) -> Dataset:
    # Indexes in hash order make the arrays the same however Spark spread the rows over files.
    data = products_of(project).pooled(data)
    # The other splits are the papers' protocols, which keep every event.
    is_by_time = project.config.evaluation.split == "time"
    data = without_outliers(data, parts) if is_by_time else data.continuing()
    lengths, most = data.histories.lengths, project.config.training.max_user_events
    if lengths.max(initial=0) > most:  # one user must not set the time that training takes
        data = data.with_histories(data.histories.tail(most)).continuing()
    return data


def described(project: Project, data: Dataset, day: date) -> Dataset:
    users = _described(project, data.users, load_catalogue(project, USERS), USERS, USER_EDGES)
    catalogue = load_catalogue(project, ITEMS)
    known = catalogue if project.config.items else _labelled_items(project, day)
    items = _described(project, data.items, known, ITEMS, ITEM_EDGES)
    if catalogue is None:
        return Dataset(users, items, data.histories)
    most = project.config.training.max_new_items
    new_items = catalogue.new_to(items.vocabulary, most, unavailable_items(project))
    return Dataset(users, items, data.histories, new_items=new_items)


def load_catalogue(project: Project, table: Table) -> Entities | None:
    """Every row of the item or the user file, if it has features or text.

    A product is described by its first variant.
    """
    source, key = getattr(project.config, table.name), table.key[0]
    texts = [
        name for name in TEXT_COLUMNS if source and getattr(source.columns, name, None) is not None
    ]
    rows = project.tables.files(table).dataset().to_table([key, "features", *texts]).sort_by(key)
    if not (source and (source.features or texts) and len(rows)):
        return None
    first_rows: dict[str, int] = {}
    for row, id_ in enumerate(_products_in(project, table).ids_for(rows[key].to_pylist())):
        first_rows.setdefault(id_, row)
    rows = rows.take(list(first_rows.values()))
    cells = zip(*rows["features"].to_pylist(), strict=True)
    features = encode_features(dict(zip(map(str, source.features), cells, strict=False)), len(rows))
    if texts:
        joined = pc.binary_join_element_wise(*(rows[name].fill_null("") for name in texts), " ")
        features = replace(
            features, text=encode_texts(joined.to_pylist(), _encoder(project, source))
        )
    return Entities(Vocabulary(first_rows), features)


def item_catalogue(project: Project, day: date) -> Entities | None:
    return load_catalogue(project, ITEMS) if project.config.items else _labelled_items(project, day)


def _labelled_items(project: Project, day: date) -> Entities | None:
    """The items as the event lines had described them by that day."""
    ids, titles, categories = labels_as_of(project.tables, day).to_pydict().values()
    if not ids:
        return None
    features = encode_features({"category": categories} if any(categories) else {}, len(ids))
    if any(titles):
        features = replace(features, text=encode_texts([each or "" for each in titles], None))
    return Entities(Vocabulary(ids), features)


def _products_in(project: Project, table: Table) -> Products:
    return products_of(project) if table is ITEMS else Products()


def _encoder(project: Project, items: Items) -> str | None:
    """A folder is found from the config's own, like any other path."""
    folder = items.encoder and project.config.resolve(items.encoder)
    return str(folder) if folder and folder.is_dir() else items.encoder


def with_catalogue(project: Project, model: "Model") -> "Model":
    """A network, also scoring the item file's new items. The blend finds them in its counts."""
    from models.ranking.cold_start import with_cold_start_items

    if not model.supports_cold_start or (catalogue := load_catalogue(project, ITEMS)) is None:
        return model
    most = project.config.training.max_new_items
    return with_cold_start_items(model, catalogue, most, unavailable_items(project))


def _described(
    project: Project,
    entities: Entities,
    catalogue: Entities | None,
    table: Table,
    edge_table: Table,
) -> Entities:
    vocabulary = entities.vocabulary
    if catalogue:
        rows = catalogue.vocabulary.indexes(vocabulary.ids)
        entities = replace(entities, features=catalogue.features.take(rows))
    pairs = project.tables.files(edge_table).dataset().to_table()
    ends = map(_products_in(project, table).ids_for, pairs.to_pydict().values())
    edges = np.stack(list(map(vocabulary.indexes, ends)), axis=1)
    return replace(entities, edges=edges[(edges != UNKNOWN).all(axis=1)])
