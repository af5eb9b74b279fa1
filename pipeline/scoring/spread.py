"""Where the parts of a measurement or a search run: on a cluster's executors, or else here."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from models.device import CPU, prepare_process, scoring_device
from models.parallel import Part, Result, Spread, in_threads
from pipeline.config import Config
from pipeline.project import Project
from pipeline.runtime.spark import has_cluster, ship_code

if TYPE_CHECKING:
    from pyspark import Broadcast


def spread_of(project: Project) -> Spread:
    return partial(_on_executors, project) if has_cluster(project.config) else in_threads


def measuring_device(config: Config) -> torch.device:
    return CPU if has_cluster(config) else scoring_device(config.device)


def _on_executors(
    project: Project, work: Callable[[Part], Result], parts: Sequence[Part]
) -> list[Result]:
    ship_code(project.spark)
    shared = (context := project.spark.sparkContext).broadcast(work)
    try:
        return context.parallelize(parts, len(parts)).map(partial(_run, shared)).collect()
    finally:
        shared.destroy()


def _run(work: "Broadcast[Callable[[Any], Any]]", part: Any) -> Any:
    prepare_process(threads=1)
    return work.value(part)
