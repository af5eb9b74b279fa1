"""What runs in Spark's Python workers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from models.artifacts import load_model, save_model
from models.device import prepare_process
from models.ranking.reasons import explain
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from pipeline.config import Config
from pipeline.project import Project
from pipeline.runtime.memory import release_freed_pages
from pipeline.scoring.arrow import reason_columns, to_dataset, to_rows
from pipeline.scoring.training_data import load_data, with_catalogue
from pipeline.tables.declarations import RECOMMENDATIONS
from pipeline.tables.files import Files

SCORED = pa.schema([each for each in RECOMMENDATIONS.schema if each.name != "date"])


@dataclass(frozen=True)
class Scoring:
    """Turns batches of histories into rows of every model's lists. It is sent with each task."""

    job_id: str  # a worker loads the models once for each
    folders: dict[str, Path] = field(compare=False)  # relative: in an archive that Spark shipped
    versions: dict[str, str] = field(compare=False)
    served: str = field(compare=False)
    policy: Policy = field(compare=False)

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        prepare_process(threads=1)  # Spark runs one worker a core
        recommender = _recommender(self)
        for batch in batches:
            data = to_dataset([batch])
            all_lists = recommender.lists(data, self.versions)
            for model, lists in all_lists.items():
                rows = to_rows(batch["user_id"], lists)
                columns = dict(zip(rows.column_names, rows.columns, strict=True))
                columns["model"] = pa.repeat(model, len(rows))
                columns["model_version"] = pa.repeat(self.versions[model], len(rows))
                if model == self.served:
                    reasons = explain(model, recommender.models, data, all_lists)
                    columns |= reason_columns(lists, reasons)
                arrays = [columns.get(each.name, pa.nulls(len(rows), each.type)) for each in SCORED]
                yield pa.record_batch(arrays, schema=SCORED)
        release_freed_pages()  # the worker idles while the gate fills the JVM


@lru_cache(maxsize=1)
def _recommender(scoring: Scoring) -> Recommender:
    from pyspark import SparkFiles

    shipped = Path(SparkFiles.getRootDirectory())
    models = {name: load_model(shipped / folder) for name, folder in scoring.folders.items()}
    return Recommender(models, scoring.policy)


def recount(
    folders: dict[str, Path], config: Config, sequences: Files, scratch: Path
) -> dict[str, Path]:
    """Make the models' counts anew on `sequences`. Returns the folders to score with."""
    prepare_process(threads=1)
    project = Project(config)
    data, folders = load_data(project, sequences), dict(folders)
    for name, folder in folders.items():
        model = load_model(folder)
        if (recounted := model.recounted(data)) is not model:
            folders[name] = scratch / name
            save_model(name, with_catalogue(project, recounted), folders[name])
    return folders
