"""A model version's files: its own stages, the models that its list leans on, and its rules."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from models.base import Model
from models.lineup import ranker_for
from models.ranking import Ranker
from models.rules import ListRules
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


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / MANIFEST)
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{folder}: version format {manifest['format']} is newer than this nightrec "
            f"reads ({FORMAT}).\nUpgrade nightrec."
        )
    return manifest


@dataclass(frozen=True)
class Bundle:
    models: dict[str, Model[Any]]
    ranker: Ranker
    k: int

    @classmethod
    def load(
        cls,
        folder: Path,
        stage: str = "served",
        rules: ListRules | None = None,
        loaded: dict[str, Model[Any]] | None = None,
    ) -> "Bundle":
        """Without `rules`, the version's own. `loaded` lets bundles share equal weights."""
        manifest, models = read_manifest(folder), {}
        loaded = {} if loaded is None else loaded
        for name, (_, weights) in manifest["trained"].items():
            if weights not in loaded:
                loaded[weights] = load_model(folder / name / stage)
            models[name] = loaded[weights]
        rules = rules or ListRules(manifest["k"], manifest["exclude_seen"])
        ranker = ranker_for(
            manifest["model"], models, rules.exclude_seen, rules.items, manifest["serendipity"]
        )
        return cls(models, ranker, rules.k)

    def recommend(self, histories: pa.RecordBatch) -> pa.RecordBatch:
        return to_rows(histories["user_id"], self.ranker.rank(to_dataset([histories]), self.k))
