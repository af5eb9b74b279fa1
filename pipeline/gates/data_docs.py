"""The gates' results as a Data Docs site, with one page for each night and gate."""

from pathlib import Path
from typing import Any

import great_expectations as gx
from great_expectations.core import ExpectationSuiteValidationResult, ExpectationValidationResult
from great_expectations.core.run_identifier import RunIdentifier
from great_expectations.data_context.types.resource_identifiers import (
    ExpectationSuiteIdentifier,
    ValidationResultIdentifier,
)

from pipeline.runs.context import Night
from pipeline.runtime.places import Mirror

FOLDER = "data_docs"


def add_to_data_docs(night: Night, gate: str, results: list[ExpectationValidationResult]) -> None:
    # The run's time is the night's start, so that a rerun replaces its page.
    run = RunIdentifier(str(night.date), night.project.start_of(night.date))
    key = ValidationResultIdentifier(ExpectationSuiteIdentifier(gate), run, night.config.name)
    passed = sum(bool(result.success) for result in results)
    statistics = {
        "evaluated_expectations": len(results),
        "successful_expectations": passed,
        "unsuccessful_expectations": len(results) - passed,
        "success_percent": 100 * passed / len(results),
    }
    meta: Any = {
        "run_id": run,
        "great_expectations_version": gx.__version__,
        "active_batch_definition": {"data_asset_name": gate},
    }
    outcome = ExpectationSuiteValidationResult(
        passed == len(results), results, gate, statistics=statistics, meta=meta
    )
    with night.project.locks.hold(FOLDER), night.project.storage.scratch() as scratch:
        # From a bucket, earlier pages are not fetched, so its index has only the last.
        site = Mirror(night.project.storage.path(FOLDER), scratch, pull=False)
        context = gx.get_context(project_config=_settings(site.path), mode="ephemeral")
        context.validation_results_store.set(key, outcome)
        context.build_data_docs(resource_identifiers=[key])
        site.push()


def remove_from_data_docs(night: Night) -> None:
    """Delete a night's pages. The index follows at the next gate."""
    for key in night.project.storage.find(f"{FOLDER}/*/*/{night.date}"):
        night.project.storage.delete(key)


def _settings(folder: Path) -> Any:
    def on_disk(path: Path) -> dict[str, str]:
        return {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(path)}

    settings = gx.get_context(mode="ephemeral").config
    results = {"class_name": "ValidationResultsStore", "store_backend": on_disk(folder / "results")}
    settings.stores[settings.validation_results_store_name] = results
    settings.data_docs_sites = {
        "gates": {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": on_disk(folder),
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        }
    }
    return settings
