"""A night's tables as a data set and its split."""

from dataclasses import replace

import numpy as np

from models.data.dataset import Dataset, Entities
from models.data.features import encode_features
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.evaluation import splits
from pipeline.lists.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.night import Night
from pipeline.tables.declarations import ITEM_EDGES, ITEMS, SEQUENCES, USER_EDGES, USERS, Table
from pipeline.tables.store import Files

USERS_PER_BATCH = 4096


def sequence_files(night: Night) -> Files:
    night.done("sequences")
    return night.project.store.files(SEQUENCES).only(date=night.date)


def load_split(night: Night) -> splits.Split:
    data = _load(night)
    settings, exclude_seen = night.config.evaluation, night.config.publish.exclude_seen
    if settings.split == "leave_one_out":
        return splits.leave_one_out(data, exclude_seen)
    if settings.split == "user_fraction":
        return splits.user_fraction(data, settings.fraction, exclude_seen)
    return splits.by_time(data, night.end_time, settings.days, settings.min_users, exclude_seen)


def _load(night: Night) -> Dataset:
    batches = (
        sequence_files(night).dataset().to_batches(HISTORY_COLUMNS, batch_size=USERS_PER_BATCH)
    )
    # Indexes in hash order make the arrays the same however Spark spread the rows over files.
    data = to_dataset(batches).grown_from(Vocabulary(), Vocabulary())
    users = _described(night, data.users, USERS, USER_EDGES)
    return Dataset(users, _described(night, data.items, ITEMS, ITEM_EDGES), data.histories)


def _described(night: Night, entities: Entities, table: Table, edge_table: Table) -> Entities:
    store, vocabulary = night.project.store, entities.vocabulary
    source, key = getattr(night.config, table.name), table.key[0]
    rows = store.files(table).dataset().to_table([key, "features"]).sort_by(key)
    if source and source.features and len(rows):
        cells = zip(*rows["features"].to_pylist(), strict=True)
        features = encode_features(
            dict(zip(map(str, source.features), cells, strict=False)), len(rows)
        )
        places = Vocabulary(rows[key].to_pylist()).indexes(vocabulary.ids)
        entities = replace(entities, features=features.take(places))
    pairs = store.files(edge_table).dataset().to_table()
    edges = np.stack([vocabulary.indexes(column.to_pylist()) for column in pairs.columns], axis=1)
    return replace(entities, edges=edges[(edges != UNKNOWN).all(axis=1)])
