"""Set a demo project up, and say what came of its night."""

import os
import shlex
import sys
from itertools import zip_longest
from pathlib import Path
from typing import Any

import yaml

from pipeline.config import load_config
from pipeline.config.loading import DEFAULT_FILE
from pipeline.errors import InputError
from pipeline.onboarding.demo import DATASETS, SMALL_DATA_SPARK, shop
from pipeline.onboarding.demo.movielens import MOVIELENS, MovieLens
from pipeline.project import Project
from pipeline.report import report_key
from pipeline.report.sample import sample_users
from pipeline.runs.context import Night
from pipeline.runs.results import EvaluateResult
from pipeline.runtime.spark import require_java

MARK = "# Written by `nightrec demo`"
METRICS = (
    "ndcg_at_10",
    "recall_at_10",
    "auc",
    "coverage_at_10",
    "unexpectedness_at_10",
    "far_hits_at_10",
)


def set_up_demo(
    dataset: str, source: Path | None, folder: Path | None, file: Path | None
) -> tuple[Project, str]:
    """Write the demo's data and config. Returns the project, and its data in words."""
    real, source = _choose(dataset, source)
    label = f"{real.name}, by GroupLens" if real else "a generated shop log, not real data"
    folder = folder or Path(f"nightrec-demo-{real.name}" if real else "nightrec-demo")
    file = file or folder / DEFAULT_FILE
    require_java()
    _set_up(file, real, source, f"{MARK} for {label}.\n")
    return Project(load_config(file)), label


def describe_demo(project: Project, label: str, task_log: Path) -> str:
    night = Night(project, project.latest_day())
    heading = f"The night of {night.date} is published, from {label}."
    return "\n\n".join([heading, _user(night), _metrics(night), _next_steps(night, task_log)])


def _choose(dataset: str, source: Path | None) -> tuple[MovieLens | None, Path | None]:
    if dataset not in DATASETS:
        dataset, source = "shop", Path(dataset)
    if source is None:
        return MOVIELENS.get(dataset), None
    options = [MOVIELENS[dataset]] if dataset in MOVIELENS else list(MOVIELENS.values())
    for real in options:
        if found := real.find_in(source):
            return real, found
    wanted = " or ".join(f"{real.name} ({', '.join(real.files)})" for real in options)
    raise InputError(
        f"{source}: not a folder that holds {wanted}.\n"
        f"--dataset takes such a folder, or one of {', '.join(DATASETS)}."
    )


def _set_up(file: Path, real: MovieLens | None, source: Path | None, heading: str) -> None:
    folder = file.parent
    if file.exists() and file.read_text(errors="replace").startswith(heading):
        return  # the same demo again, perhaps with edited settings
    if file.exists() or (not real and (folder / "data").exists()):
        raise InputError(f"{folder} holds another project's files.\nName a new one with --folder.")
    content: dict[str, Any] = shop.CONFIG
    if real:
        content = real.config(source or real.find_in(folder) or real.download(folder))
    else:
        shop.generate_shop(folder)
    # No file of a later day will come, so a scheduled run would wait in vain.
    content = content | {"spark": SMALL_DATA_SPARK, "airflow": {"scheduled": False}}
    folder.mkdir(parents=True, exist_ok=True)
    file.write_text(heading + yaml.safe_dump(content, sort_keys=False, default_flow_style=None))


def _user(night: Night) -> str:
    (user,) = sample_users(night, 1)
    clicks = [f"  {user.title(event.item_id)}" for event in user.history if event.clicked]
    left = [f"User {user.user_id}'s history: latest clicks", *clicks[-10:]]
    rows = user.lists.get(night.config.publish.serve, [])
    ranked = (f"{row['rank']:4}. {user.title(row['item_id'])}" for row in rows)
    right = [f"Their list, by {night.config.publish.serve}", *ranked]
    width = max(map(len, left)) + 4
    return "\n".join(f"{a:{width}}{b}".rstrip() for a, b in zip_longest(left, right, fillvalue=""))


def _metrics(night: Night) -> str:
    lines = ["Test metrics  " + "  ".join(f"{name:>6}" for name in METRICS)]
    for model, result in night.result(EvaluateResult).models.items():
        values = {name: f"{value:.3f}" for name, value in result.metrics.items()}
        cells = (f"{values.get(name, '-'):>{max(len(name), 6)}}" for name in METRICS)
        lines.append(f"  {model:12}" + "  ".join(cells))
    return "\n".join(lines)


def _next_steps(night: Night, task_log: Path) -> str:
    def short(path: Path) -> str:
        return shlex.quote(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path))

    nightrec, config = short(Path(sys.executable).parent / "nightrec"), short(night.config.file)
    return "\n".join(
        [
            "Where to look next",
            f"  report     {short(night.config.home_path / report_key(night))}",
            f"  lists      {nightrec} export live --to live.csv -c {config}",
            f"  both UIs   {nightrec} up -c {config}",
            f"  task logs  {short(task_log)}",
            f"  your data  {nightrec} init YOUR_EVENTS",
        ]
    )
