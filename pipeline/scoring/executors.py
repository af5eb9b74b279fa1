"""What runs in Spark's Python workers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, tzinfo
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.artifacts import load_model, save_model
from models.data.dataset import Dataset, Entities
from models.data.histories import Histories, offsets_of
from models.device import prepare_process, scoring_device
from models.ranking.reasons import Reasoner
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN
from models.ranking.top_k import Lists
from models.registry import FALLBACK
from pipeline.config import Config
from pipeline.config.own_models import import_also_from
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runtime.memory import release_freed_pages
from pipeline.runtime.places import Mirror, Place, fetched
from pipeline.scoring.arrow import reason_columns, to_dataset, to_rows
from pipeline.scoring.counts import NightCounts
from pipeline.scoring.hashed_users import read_hashed_users
from pipeline.scoring.policy import Policies
from pipeline.scoring.training_data import load_data, sequence_files, with_catalogue
from pipeline.tables.declarations import LIVE_LISTS

SCORED = pa.schema([each for each in LIVE_LISTS.schema if each.name != "date"])
CHANCES = pa.schema({"user_id": pa.string(), "score": pa.float64()})
RESTING = "resting"  # a column beside the histories: each user's list, item_id and since


@dataclass(frozen=True)
class Shipped:
    """A release's models and policies. It is sent with each task."""

    job_id: str  # a worker loads the models once for each
    folders: dict[str, Path] = field(compare=False)  # relative: in an archive that Spark shipped
    prepared: Path = field(compare=False)  # likewise: each model's hashed users and its indexes
    policies: Policies = field(compare=False)
    zone: tzinfo = field(compare=False)
    own_models: Path | None = field(compare=False)  # the folder in which their modules may lie


@lru_cache(maxsize=1)
def _recommender(shipped: Shipped) -> Recommender:
    from pyspark import SparkFiles, TaskContext

    prepare_process(threads=1)  # Spark runs one worker a core
    root, policies = Path(SparkFiles.getRootDirectory()), shipped.policies
    gpu = (task := TaskContext.get()) and task.resources().get("gpu")  # one that Spark has allotted
    device = scoring_device(f"cuda:{gpu.addresses[0]}" if gpu else "cpu")
    import_also_from(shipped.own_models)
    models = {
        name: load_model(
            root / at, device, read_hashed_users(root / at, root / shipped.prepared / name)
        )
        for name, at in shipped.folders.items()
    }
    recommender = policies.recommender(models)
    recommender.catalogue.load_indexes(root / shipped.prepared)
    return recommender


@lru_cache(maxsize=2)
def _reasoner(shipped: Shipped, model: str) -> Reasoner:
    return Reasoner(model, _recommender(shipped).models)


def list_rows(
    shipped: Shipped, batches: Iterable[pa.RecordBatch], versions: dict[str, str], served: list[str]
) -> Iterator[pa.RecordBatch]:
    """Every model's main list. The `served` models also give reasons and the named lists."""
    recommender = _recommender(shipped)
    wanted = {
        model: list(recommender.policies) if model in served else [MAIN] for model in versions
    }
    for batch in batches:
        data = _with_resting(to_dataset([batch], shipped.zone), batch)
        pooled = recommender.pooled(data)
        found = recommender.all_lists(pooled.without_taken(), wanted)
        popular = found.get(FALLBACK, {}).get(MAIN)
        for model, by_list in found.items():
            reasons, start = None, 0
            if model in served:
                together = Lists.side_by_side(list(by_list.values()))
                reasons = _reasoner(shipped, model).explain(pooled, together, popular)
                reasons = reasons.as_variants(shipped.policies.products, data)
            for key, lists in by_list.items():
                columns = _columns(
                    recommender, key, recommender.as_variants(key, lists, data), batch
                )
                if reasons:
                    ranks = slice(start, start := start + lists.items.shape[1])
                    columns |= reason_columns(lists, reasons.of(ranks))
                yield _scored(columns, list=key, model=model, model_version=versions[model])
    release_freed_pages()  # the worker idles while the gate fills the JVM


def _columns(
    recommender: Recommender, key: str, lists: Lists, batch: pa.RecordBatch
) -> dict[str, pa.Array]:
    rows, policy = to_rows(batch["user_id"], lists), recommender.policies[key]
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    if policy.per_category:
        sections, places = np.divmod(rows["rank"].to_numpy() - 1, policy.k)
        columns["category"] = pa.array(policy.items.category_names, pa.string()).take(sections)
        columns["rank"] = pa.array(places + 1, pa.int32())
    return columns


def _scored(columns: dict[str, pa.Array], **constants: str) -> pa.RecordBatch:
    count = len(columns["rank"])
    columns = columns | {name: pa.repeat(value, count) for name, value in constants.items()}
    arrays = [columns.get(each.name, pa.nulls(count, each.type)) for each in SCORED]
    return pa.record_batch(arrays, schema=SCORED)


def _with_resting(data: Dataset, batch: pa.RecordBatch) -> Dataset:
    if RESTING not in batch.column_names:
        return data
    names, ids, since = batch[RESTING].flatten().flatten()
    encoded, lengths = ids.dictionary_encode(), pc.list_value_length(batch[RESTING]).fill_null(0)
    items = Entities.plain(data.items.vocabulary.extended(encoded.dictionary.to_pylist()).ids)
    listed = Histories(
        data.histories.users,
        offsets_of(lengths.to_numpy()),
        items.vocabulary.indexes(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()],
        np.zeros(len(ids), bool),
        since.to_numpy(),
    )
    resting = {n.as_py(): listed.where(np.asarray(pc.equal(names, n))) for n in names.unique()}
    return replace(data, items=items, resting=resting)


def chance_rows(
    shipped: Shipped, batches: Iterable[pa.RecordBatch], model: str, item_id: str
) -> Iterator[pa.RecordBatch]:
    """A model's score of one item, for each user who may be offered it."""
    recommender = _recommender(shipped)
    for batch in batches:
        data = recommender.pooled(to_dataset([batch], shipped.zone))
        scores = recommender.chances_of(model, data, item_id)
        rows = pa.record_batch([batch["user_id"], pa.array(scores)], schema=CHANCES)
        yield rows.filter(np.isfinite(scores))


def recount(
    folders: dict[str, Place], config: Config, day: date, shared: Place
) -> dict[str, Place]:
    """Make the models' counts anew for a night. Returns the folders of those that have any."""
    prepare_process(threads=1)
    project, new = Project(config), dict[str, Place]()
    night = Night(project, day)
    data = load_data(project, sequence_files(night))
    with TemporaryDirectory() as scratch:
        for name, folder in folders.items():
            model = load_model(fetched(folder, Path(scratch)))
            if (recounted := model.recounted(data, NightCounts(night))) is not model:
                copy = Mirror(new.setdefault(name, shared / name), Path(scratch), pull=False)
                save_model(name, with_catalogue(project, recounted), copy.path)
                copy.push()
    return new
