"""A model version's files: a manifest, and each stage of the model's own weights.

The manifest names the versions that its list depends on. Format 1 held copies of them instead.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from models.artifacts import load_model
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from pipeline.errors import InputError
from pipeline.scoring.arrow import to_dataset, to_rows

FORMAT = 2
MANIFEST = "version.json"

Weights = dict[str, Path]  # by model, the folder that holds its stages
Fetch = Callable[[str], Path]  # from a version's URI to its bundle


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    (folder / MANIFEST).write_text(json.dumps({"format": FORMAT} | manifest, indent=2))


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = json.loads((folder / MANIFEST).read_text())
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{folder}: version format {manifest['format']} is newer than this nightrec "
            f"reads ({FORMAT}).\nUpgrade nightrec."
        )
    return manifest


def weights_with_dependencies(folder: Path, fetch: Fetch | None) -> Weights:
    manifest = read_manifest(folder)
    uris = manifest.get("dependencies", {})
    fetched = {name: fetch(uri) for name, uri in uris.items()} if fetch else {}
    return {name: fetched.get(name, folder) / name for name in manifest["trained"]}


@dataclass(frozen=True)
class Bundle:
    """A version as MLflow serves it: with the counts and the policy of its own night."""

    model: str
    recommender: Recommender

    @classmethod
    def load(cls, folder: Path, fetch: Fetch | None = None) -> "Bundle":
        manifest, weights = read_manifest(folder), weights_with_dependencies(folder, fetch)
        models = {name: load_model(stages / "served") for name, stages in weights.items()}
        policy = Policy(
            manifest["k"], manifest["exclude_seen"], serendipity=manifest["serendipity"]
        )
        return cls(manifest["model"], Recommender(models, policy))

    def recommend(self, histories: pa.RecordBatch) -> pa.RecordBatch:
        lists = self.recommender.lists(to_dataset([histories]), [self.model])
        return to_rows(histories["user_id"], lists[self.model])
