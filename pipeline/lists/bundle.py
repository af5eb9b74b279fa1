"""A model version's files: its own stages, the models that its list leans on, and its rules."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from models.lineup import ranker_for
from models.ranking import Ranker
from models.store import load_model
from pipeline.errors import InputError
from pipeline.files import read_json, write_json
from pipeline.lists.arrow import to_dataset, to_rows

FORMAT = 1
MANIFEST = "version.json"


def write_bundle(folder: Path, manifest: dict[str, Any], trained: dict[str, Path]) -> None:
    """`trained` holds each model's folder of stages."""
    for name in manifest["trained"]:
        shutil.copytree(trained[name], folder / name)
    write_json(folder / MANIFEST, {"format": FORMAT} | manifest)


@dataclass(frozen=True)
class Bundle:
    ranker: Ranker
    k: int

    @classmethod
    def load(
        cls, folder: Path, stage: str = "served", unavailable: frozenset[str] = frozenset()
    ) -> "Bundle":
        manifest = read_json(folder / MANIFEST)
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{folder}: version format {manifest['format']} is newer than this nightrec "
                f"reads ({FORMAT}).\nUpgrade nightrec."
            )
        models = {name: load_model(folder / name / stage) for name in manifest["trained"]}
        rules = manifest["exclude_seen"], unavailable, manifest["serendipity"]
        ranker = ranker_for(manifest["model"], models, *rules)
        return cls(ranker, manifest["k"])

    def recommend(self, histories: pa.RecordBatch) -> pa.RecordBatch:
        return to_rows(histories["user_id"], self.ranker.rank(to_dataset([histories]), self.k))
