"""Convert one stage of a model: a blend from format 1 or 2, and any other from format 1."""

import json
import shutil
from pathlib import Path

from safetensors.torch import load_file, save_file

from models.artifacts import DESCRIPTION, FILES, FORMAT, damaged_file
from models.registry import BLEND, MODELS
from pipeline.migration.blend import converted_blend

WEIGHTS = "weights.safetensors"
RELEASED = "released"  # beside a blend's stages: `served` as it was, for the code that it came with


def convert_stage(stage: Path, target: Path) -> list[str]:
    """Write the files that change, and name them. The one that has the format is last."""
    if stage.name == RELEASED or damaged_file(stage):
        return []
    description = json.loads((stage / DESCRIPTION).read_text())
    name, settings, written = description["model"], description["config"], [DESCRIPTION]
    if description["format"] >= (FORMAT if name == BLEND else 2):
        return []
    target.mkdir(parents=True, exist_ok=True)
    # Converted weights are what a kill has left.
    if name == BLEND and "base.vector" not in (tensors := load_file(stage / WEIGHTS)):
        save_file(converted_blend(settings, tensors).state_dict(), target / WEIGHTS)
        written = [WEIGHTS, DESCRIPTION]
    settings = MODELS[name].config.model_validate(settings).model_dump(mode="json")
    description |= {"format": FORMAT, "config": settings}
    (target / DESCRIPTION).write_text(json.dumps(description, indent=2))
    return written


def keep_and_convert(stage: Path, target: Path) -> list[str]:
    """As `convert_stage`, after `served` has been copied to `RELEASED`."""
    kept = []
    if (
        stage.name == "served"
        and damaged_file(stage.with_name(RELEASED))
        and not damaged_file(stage)
    ):
        shutil.copytree(stage, target.with_name(RELEASED), dirs_exist_ok=True)
        kept = [f"../{RELEASED}/{name}" for name in FILES]
    return kept + convert_stage(stage, target)
