"""What runs in Spark's Python workers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from models.base import Model
from models.data.dataset import Dataset
from models.ranking import Lists, Ranker
from models.reasons import embedding_model, explain
from models.registry import FALLBACK
from models.rules import ListRules
from models.training.device import prepare_process
from pipeline.lists.arrow import reason_columns, to_dataset, to_rows
from pipeline.lists.bundle import Bundle
from pipeline.memory import release_freed_pages
from pipeline.tables.declarations import RECOMMENDATIONS

SCORED = pa.schema([each for each in RECOMMENDATIONS.schema if each.name != "date"])


@dataclass(frozen=True)
class Scoring:
    """Small enough to send with every task. Equal where the folder is, which is new each time."""

    folder: str  # holds each model's bundle; if relative, it is an archive that Spark has shipped
    versions: dict[str, str] = field(compare=False)
    served: str = field(compare=False)
    rules: ListRules = field(compare=False)

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        prepare_process(threads=1)  # Spark runs one worker a core
        for batch in batches:
            data = to_dataset([batch])
            memo: dict[Model[Any], Lists] = {}
            for model, bundle in _bundles(self).items():
                lists = replace(bundle.ranker, memo=memo).rank(data, bundle.k)
                rows = to_rows(batch["user_id"], lists)
                columns = dict(zip(rows.column_names, rows.columns, strict=True))
                columns["model"] = pa.repeat(model, len(rows))
                columns["model_version"] = pa.repeat(self.versions[model], len(rows))
                if model == self.served:
                    columns |= self._reasons(bundle, data, lists, memo)
                arrays = [columns.get(each.name, pa.nulls(len(rows), each.type)) for each in SCORED]
                yield pa.record_batch(arrays, schema=SCORED)
        release_freed_pages()  # the worker idles while the gate fills the JVM

    def _reasons(
        self, bundle: Bundle, data: Dataset, lists: Lists, memo: dict[Model[Any], Lists]
    ) -> dict[str, pa.Array]:
        rules = self.rules
        popular = Ranker(
            bundle.models[FALLBACK], None, (), rules.exclude_seen, rules.items, memo=memo
        )
        model = embedding_model(bundle.models, self.served)
        return reason_columns(lists, explain(model, data, lists, popular.rank(data, rules.k)))


@lru_cache(maxsize=1)
def _bundles(scoring: Scoring) -> dict[str, Bundle]:
    """Once for each worker process. The longest shortlist comes first, and serves the others."""
    folder = Path(scoring.folder)
    if not folder.is_absolute():
        from pyspark import SparkFiles

        folder = Path(SparkFiles.get(scoring.folder))
    loaded: dict[str, Model[Any]] = {}
    bundles = {
        model: Bundle.load(folder / model, rules=scoring.rules, loaded=loaded)
        for model in scoring.versions
    }
    depth = {m: max((n for _, n in b.ranker.shortlist), default=0) for m, b in bundles.items()}
    return {model: bundles[model] for model in sorted(bundles, key=lambda m: -depth[m])}
