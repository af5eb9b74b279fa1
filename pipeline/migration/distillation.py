"""Fit a converted blend's ranker to the lists that its own code makes, on its own night's log.

Today's features are not the ones that it was trained on, so its weights do not carry over by name.
"""

import logging
import sys
from collections.abc import Iterator, Mapping
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch
from mlflow.entities.model_registry import ModelVersion
from safetensors.torch import save_file

from models.base import Model, Query
from models.data.dataset import Dataset
from models.data.local_time import end_of_day
from models.data.vocabulary import UNKNOWN
from models.evaluation.splits import between_times
from models.ranking.batch import Batch, batches_of
from models.ranking.blend import Blend, BlendQuery, as_features
from models.ranking.catalogue import Catalogue
from models.ranking.ranker import SHORTLIST
from models.ranking.rules import MAIN, Policy
from models.ranking.stored import Weights
from models.registry import BLEND
from models.training.examples import Examples
from models.training.linear import softmax_weights
from models.training.mix import base_prior
from models.training.perceptron import fit_perceptron
from pipeline.errors import DamageError, InputError
from pipeline.migration.released_loader import ReleasedVersion
from pipeline.migration.weights import RELEASED, WEIGHTS
from pipeline.project import Project
from pipeline.releases.registry import BUNDLE, Registry, on_this_disk
from pipeline.releases.stored_bundle import StoredBundle
from pipeline.runs.context import Night
from pipeline.scoring.arrow import HISTORY_COLUMNS
from pipeline.scoring.bundle import load_stage
from pipeline.scoring.products import products_of
from pipeline.scoring.training_data import load_data, sequence_files
from pipeline.tables.declarations import SEQUENCES

log = logging.getLogger(__name__)

USERS, LISTED, EPOCHS = 2000, 100, 20
STRENGTH = 0.003  # the labels have no noise, so they need little pull towards 0


def distil(registry: Registry, version: ModelVersion) -> None:
    """Unless that has been done. Where it cannot be, the converted weights stay."""
    project, number = registry.project, str(version.version)
    with project.storage.scratch() as scratch:
        bundle = StoredBundle(registry.location(BLEND, number), scratch)
        if (released := bundle.manifest.get("released")) is None or "distilled" in released:
            return
        log.info("fitting version %s of the blend to its own lists", number)
        try:
            blend = _distilled(registry, number, bundle.manifest, scratch)
        except (DamageError, InputError) as error:
            log.warning("Version %s of the blend keeps little of its lists: %s", number, error)
            return
        bundle.rewrite(partial(_write_weights, blend))
        released["distilled"] = True
        bundle.store_manifest()


def _write_weights(blend: Blend, stage: Path, target: Path) -> list[str]:
    """An old blend's stages differed only in their counts."""
    if stage.parent.name != BLEND or stage.name == RELEASED:
        return []
    target.mkdir(parents=True, exist_ok=True)
    save_file(blend.state_dict(), target / WEIGHTS)
    return [WEIGHTS]


@torch.no_grad()
def _distilled(registry: Registry, number: str, manifest: dict[str, Any], scratch: Path) -> Blend:
    project, day = registry.project, date.fromisoformat(manifest["date"])
    needed = manifest["dependencies"] | {BLEND: number}
    bundles = {name: registry.fetch(name, each, scratch) for name, each in needed.items()}
    models = load_stage(bundles[BLEND], "served", bundles)
    night, data = _log_up_to(project, day)
    blend = cast(Blend, models.pop(BLEND).recounted(data))
    data = data.take(np.flatnonzero(data.histories.clicks.lengths)[:USERS])  # in hash order
    code = on_this_disk(registry.location(BLEND, number).removesuffix(BUNDLE) + "code", scratch)
    rows = _released_lists(bundles[BLEND], code, _histories(night, data, day))
    items, logits = _as_arrays(rows, data, blend, project)
    blend.base = Weights(base_prior(blend.config.base_models(models)))
    found = list(_examples(blend, models, data, manifest["exclude_seen"], items, logits))
    names, base = found[0][0], blend.base.names
    examples, prior = [each for _, each in found], torch.zeros(len(names) + len(base))
    weights, ranker = softmax_weights(examples, prior, STRENGTH), blend.ranker
    ranker.first_pass, ranker.linear = (Weights.of(names, weights[: len(names)]) for _ in range(2))
    blend.base = Weights.of(base, weights[len(names) :])
    examples = [each.best(each.features @ weights, SHORTLIST) for each in examples]
    scores = [each.features @ weights for each in examples]
    examples = [each._replace(features=each.features[..., : len(names)]) for each in examples]
    ranker.perceptron = fit_perceptron(examples, scores, 0, EPOCHS)
    return blend


def _log_up_to(project: Project, day: date) -> tuple[Night, Dataset]:
    """From the first night since then whose sequences are still kept."""
    if not (days := [each for each in project.days_in(SEQUENCES) if each >= day]):
        raise InputError(f"No night since {day} has its sequences.")
    data = load_data(project, sequence_files(night := Night(project, days[0])))
    data = between_times(data, end_of_day(day), end_of_day(days[0]), False).before
    if not data.histories.clicked.any():
        raise InputError(f"The sequences of {days[0]} have no click up to {day}.")
    return night, data


def _histories(night: Night, data: Dataset, day: date) -> pd.DataFrame:
    """These users' rows of `sequences`, up to the end of the day."""
    is_asked = pc.field("user_id").isin(data.users.vocabulary.lookup(data.histories.users))
    rows = sequence_files(night).dataset().to_table(HISTORY_COLUMNS, is_asked).to_pylist()
    for row in rows:
        count = sum(time < night.project.end_of(day) for time in row["event_times"])
        row |= {name: each[:count] for name, each in row.items() if isinstance(each, list)}
    return pd.DataFrame(rows).sort_values("user_id", ignore_index=True)


def _released_lists(bundle: Path, code: Path, histories: pd.DataFrame) -> pd.DataFrame:
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.append(str(code))
    try:
        (version := ReleasedVersion()).load(bundle, k=LISTED, serendipity=0)
        return version.predict(None, histories).query("source == 'model'")
    finally:
        sys.path.remove(str(code))
        sys.dont_write_bytecode = writes_bytecode


def _as_arrays(
    rows: pd.DataFrame, data: Dataset, blend: Blend, project: Project
) -> tuple[np.ndarray, np.ndarray]:
    """[users, LISTED]: the blend's items, and the ranker's scores behind the published ones."""
    users = pd.Index(data.users.vocabulary.lookup(data.histories.users))
    at = users.get_indexer(rows["user_id"]), rows["rank"].to_numpy() - 1
    items = np.full((len(users), LISTED), UNKNOWN, np.int32)
    items[at] = blend.items.vocabulary.indexes(products_of(project).ids_for(list(rows["item_id"])))
    logits, scores = np.full(items.shape, -1e9, np.float32), rows["score"].to_numpy()
    slope = float(blend.calibration.slope)  # with one, the published scores are chances
    logits[at] = np.log(scores + 1e-12) / slope if slope else scores
    return items, logits


def _examples(
    blend: Blend,
    others: Mapping[str, Model],
    data: Dataset,
    exclude_seen: bool,
    items: np.ndarray,
    logits: np.ndarray,
) -> Iterator[tuple[list[str], Examples]]:
    """Today's candidates and the old ones, each labelled with its share of the old scores."""
    catalogue = Catalogue({**others, BLEND: blend}, {MAIN: Policy(1, exclude_seen)})
    for rows in batches_of(catalogue, data):
        batch = Batch(catalogue, data.take(rows), {MAIN: 1})
        sources = batch.sources(BLEND, MAIN) | {"released": items[rows]}
        found = batch.candidates(BLEND, MAIN, sources)
        columns = cast(BlendQuery, batch.query(BLEND)).columns(found, not exclude_seen)
        base = [batch.ask(name, BLEND, found, Query.scores) for name in blend.base.names]
        features = torch.dstack([as_features(columns, list(columns), found.mask), *base])
        is_same = found.items[:, :, None] == torch.from_numpy(items[rows])[:, None]
        shares = torch.from_numpy(logits[rows]).softmax(dim=1)
        labels = (is_same * shares[:, None]).sum(dim=2) * found.mask
        yield (
            list(columns),
            Examples(features, found.mask, labels, torch.ones(len(rows)), found.items),
        )
