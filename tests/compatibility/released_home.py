"""A project that the released code has made, from git or, in a clone with no history, as packed.

`python -m tests.compatibility.released_home` packs it again.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

RELEASE = "c7531cd"
HERE = Path(__file__).parent
PACKED = HERE / f"{RELEASE}.tar.xz"


def released_home(target):
    """Make the project somewhere else and move it here, with the release's DAG files in `dags/`."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=HERE.parents[1], capture_output=True)
    if archive.returncode:
        return shutil.unpack_archive(PACKED, target, filter="data")
    with TemporaryDirectory() as code, TemporaryDirectory() as elsewhere:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)
        command = [sys.executable, "-B", HERE / "make_project.py", elsewhere]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": code}, cwd=elsewhere, check=True)
        shutil.copytree(Path(code, "dags"), Path(elsewhere, "dags"))
        return shutil.copytree(elsewhere, target)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        home = released_home(Path(folder, "project"))
        shutil.rmtree(home / "warehouse/data_docs/static")  # megabytes of fonts
        shutil.make_archive(str(HERE / RELEASE), "xztar", home)
