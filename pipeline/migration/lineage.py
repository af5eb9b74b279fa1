"""Restate what an old training has recorded, so that the next night may still start warm."""

from pipeline.config import Config
from pipeline.ingestion import meaning
from pipeline.migration import erased
from pipeline.project import Project
from pipeline.releases import warm_start
from pipeline.releases.erased_users import erasures_digest
from pipeline.runs.fingerprints import fingerprint


def restated(project: Project, model: str, lineage: warm_start.Lineage) -> warm_start.Lineage:
    """A digest that fitted the project becomes today's. Any other still means a cold start."""
    config, erasures = project.config, erasures_digest(project)
    recorded, settings = lineage["erased"], lineage["settings"]
    if model in config.model_settings and settings == _old_settings_digest(config, model):
        settings = warm_start.settings_digest(config, model)
    is_current = recorded and (recorded == erasures or erased.is_current(project, recorded))
    return lineage | {
        "settings": settings,
        "erased": erasures if is_current else None,
        "events": lineage.get("events") or first_meaning(config),
    }


def first_meaning(config: Config) -> str:
    """For events that were read under format 1, which recorded no settings and forgot no file."""
    return fingerprint(meaning.settings_digest(config), [])


def _old_settings_digest(config: Config, model: str) -> str:
    clicks = config.clicks.model_dump(exclude=None if config.clicks.weights else {"weights"})
    settings = (
        config.model_settings[model].model_dump(exclude_unset=True),
        [source and source.features for source in (config.items, config.users)],
        (clicks, config.publish.exclude_seen, config.seed),
        config.evaluation.split,
        *["parents"] * bool(config.items and config.items.columns.parent is not None),
    )
    return fingerprint(settings)
