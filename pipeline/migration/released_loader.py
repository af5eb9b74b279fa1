"""The loader of a blend of format 1 or 2. It predicts with the code and weights it came with."""

import json
import shutil
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModelContext

from pipeline.releases.pyfunc import Version


class ReleasedVersion(Version):
    def load_context(self, context: PythonModelContext) -> None:
        self.load(Path(context.artifacts["bundle"]))

    def load(self, bundle: Path, **policy: float) -> None:
        manifest = json.loads((bundle / "version.json").read_text()) | policy
        released = manifest["released"]
        with TemporaryDirectory() as folder:
            for stage in bundle.glob("*/released"):
                shutil.copytree(stage, Path(folder, stage.parent.name, "served"))
            manifest["format"] = released["format"]
            Path(folder, "version.json").write_text(json.dumps(manifest))
            self.bundle = import_module(released["module"]).Bundle.load(Path(folder))


set_model(ReleasedVersion())
