"""Rewrite one version's files in place, wherever MLflow keeps them."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from pipeline.releases.registry import on_this_disk
from pipeline.runs.fingerprints import files_fingerprint
from pipeline.scoring.bundle import MANIFEST

# MLflow writes a file on disk under such a name first. A kill leaves it, and no listing shows it.
HALF_UPLOADED = ".artifact.uploading.*"

# Reads a stage's folder and writes new files to another. Returns their paths from there, in the
# order in which to store them.
Rewriter = Callable[[Path, Path], Sequence[str]]


class StoredBundle:
    """The bundle at a URI. It may be damaged, incomplete or absent."""

    def __init__(self, location: str, scratch: Path) -> None:
        self.repository, self.scratch = get_artifact_repository(location), scratch
        self.folder = on_this_disk(location, scratch)
        try:
            self.manifest: dict[str, Any] = json.loads((self.folder / MANIFEST).read_text())
        except (FileNotFoundError, ValueError):
            self.manifest = {}

    def store_manifest(self) -> None:
        (self.scratch / MANIFEST).write_text(json.dumps(self.manifest, indent=2))
        self.repository.log_artifact(str(self.scratch / MANIFEST))

    def rewrite(self, rewriter: Rewriter) -> bool:
        """Rewrite every stage, and return whether any has changed. Safe to repeat after a kill."""
        for leftover in self.folder.rglob(HALF_UPLOADED):
            leftover.unlink()
        changed = [self._rewrite(each.name, rewriter) for each in sorted(self.folder.glob("*/"))]
        return any(changed)

    def _rewrite(self, model: str, rewriter: Rewriter) -> bool:
        stages = (f"{model}/{each.name}" for each in sorted(self.folder.glob(f"{model}/*/")))
        changed = [
            (stage, name)
            for stage in stages
            for name in rewriter(self.folder / stage, self.scratch / "new" / stage)
        ]
        # The digest is None while the files change. A damaged model keeps its wrong one.
        trained = self.manifest.get("trained", {})
        recorded = trained[model][1] if model in trained else "unknown"
        is_whole = recorded is None or (bool(changed) and recorded == self._digest(model))
        if is_whole:
            self._record_digest(model, None)
        for stage, name in changed:
            self._store(stage, name)
        if is_whole:
            self._record_digest(model, self._digest(model))
        return bool(changed)

    def _store(self, stage: str, name: str) -> None:
        file = Path(os.path.normpath(f"{stage}/{name}"))
        self.repository.log_artifact(str(new := self.scratch / "new" / file), str(file.parent))
        if self.folder.is_relative_to(self.scratch):  # the downloaded copy follows, for its digest
            (self.folder / file).parent.mkdir(exist_ok=True)
            shutil.move(new, self.folder / file)

    def _digest(self, model: str) -> str:
        return files_fingerprint(self.folder.glob(f"{model}/*/*"))

    def _record_digest(self, model: str, digest: str | None) -> None:
        self.manifest["trained"][model][1] = digest
        self.store_manifest()
