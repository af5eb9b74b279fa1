"""Whether a model starts from the champion's weights tonight."""

import logging
from datetime import date, datetime, tzinfo
from typing import TYPE_CHECKING, Any

from models.data.local_time import cutoff_time
from models.ranking.config import BLEND
from pipeline.config import Config
from pipeline.ingestion.meaning import MEANING
from pipeline.releases.entries import Release
from pipeline.releases.erased_users import erasures_digest
from pipeline.releases.ledger import is_live, read_ledger
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.runs.results import TrainResult

if TYPE_CHECKING:
    from models.evaluation.splits import Split
    from models.training.stages import Kept, WarmStart

log = logging.getLogger(__name__)

Lineage = dict[str, Any]


def base_release(night: Night) -> Release | None:
    """The champion before this date's own, so that a rerun starts where the first run did."""
    config = night.config
    if not (config.training.warm_start and config.evaluation.split == "time" and is_live(night)):
        return None
    earlier = [each for each in read_ledger(night.project).champions if each.date < night.date]
    return earlier[-1] if earlier else None


def plan_start(
    night: Night, model: str, split: "Split"
) -> "tuple[WarmStart | Kept | None, Lineage]":
    """What to start from, and what the new version records for the nights after it.

    A network is trained further. A ranker that had all the users that it takes is kept as it is.
    """
    from models.artifacts import load_model
    from models.training.stages import Kept, WarmStart
    from pipeline.releases.registry import Registry
    from pipeline.scoring.bundle import STAGES, read_manifest

    cold, base = _cold_lineage(night, model), base_release(night)
    is_network = model in night.config.networks
    if not (is_network or model == BLEND) or base is None or model not in base.versions:
        return None, cold
    registry, version = Registry(night.project), base.versions[model]
    if not (registry.has(base) and registry.is_intact(model, version)):
        log.warning("%s trains cold: the champion is not in the registry, or is damaged", model)
        return None, cold
    with night.project.storage.scratch() as scratch:
        folder = registry.fetch(model, version, scratch)
        manifest = read_manifest(folder)
        lineage = manifest["lineage"]
        stages = _stages_before(manifest, split.validation.start_time, night.config.zone)
        age = (night.date - date.fromisoformat(lineage["cold_date"])).days
        for is_so, why in (
            (lineage["erased"] != cold["erased"], "a user has been erased"),
            (lineage["settings"] != cold["settings"], "its settings have changed"),
            (lineage["events"] != cold["events"], "events were read anew, or forgotten"),
            (age >= night.config.training.full_every_days, f"the last time was {age} days ago"),
            (not stages, "the champion has trained on tonight's validation window"),
            *(() if is_network else _reasons_to_refit(night, manifest, split)),
        ):
            if is_so:
                log.info("%s trains cold: %s", model, why)
                return None, cold
        if not is_network:
            kept = Kept(*(load_model(folder / model / each, counts=False) for each in STAGES))
            return kept, lineage | {"start": f"warm, with the ranker of {lineage['cold_date']}"}
        cutoff, stage = stages[-1]
        start = WarmStart(load_model(folder / model / stage), cutoff, lineage["settled_epochs"])
    log.info("%s starts warm, from the %s stage of version %s", model, stage, version)
    return start, lineage | {"start": f"warm, from the {stage} stage of {base.date}"}


def _reasons_to_refit(
    night: Night, manifest: dict[str, Any], split: "Split"
) -> list[tuple[bool, str]]:
    config = night.config
    settings = config.model_settings[BLEND]
    weighed, before = (
        settings.base_models(e) for e in (config.model_settings, manifest["trained"])
    )
    starts = [night.result(TrainResult, name).lineage["start"] for name in weighed]
    unseen = [stage for _, stage in _stages_before(manifest, split.test.start_time, config.zone)]
    return [
        (not manifest["lineage"].get("may_be_kept"), "it had fewer users than `training_users`"),
        (set(weighed) != set(before) or "cold" in starts, "a model that it weighs is new"),
        ("holdout" not in unseen, "the champion has learned from tonight's test window"),
    ]


def settled(fit: dict[str, Any]) -> Lineage:
    """What a cold night's stage `fit` settles for the warm nights after it."""
    return {"settled_epochs": fit["epochs"], "may_be_kept": fit.get("may_be_kept", False)}


def settings_digest(config: Config, model: str) -> str:
    """A change of these settings makes the model train cold."""
    return fingerprint(
        config.model_settings[model].model_dump(exclude_unset=True),
        [source and source.features for source in (config.items, config.users)],
        (config.clicks, config.publish.exclude_seen, config.seed),
        config.evaluation.split,
        bool(config.items and config.items.columns.parent is not None),
    )


def _cold_lineage(night: Night, model: str) -> Lineage:
    return {
        "start": "cold",
        "cold_date": str(night.date),
        "settings": settings_digest(night.config, model),
        "events": night.project.storage.read_json(night.key(MEANING)).get("events"),
        "erased": erasures_digest(night.project),
    }


def _stages_before(
    manifest: dict[str, Any], time: int | None, zone: tzinfo
) -> list[tuple[int, str]]:
    cutoffs = (
        (cutoff_time(datetime.fromisoformat(cutoff), zone), stage)
        for stage, cutoff in manifest["cutoffs"].items()
        if cutoff
    )
    return [(cutoff, stage) for cutoff, stage in cutoffs if time is not None and cutoff <= time]
