"""Today's code beside the last release's, one after the other, with this environment for both.

Rows: `retail`, a first night of Online Retail; `demo`; `busy`, today's night again with a busy
process on each core. Any other row, such as "scale 1000000", is a benchmark that both have.
`today` leaves the release out.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from joblib import cpu_count

from benchmarks.datasets import data_folder

RELEASE, CHECKOUT = "1f02be3", Path(__file__).parents[1]
COLUMNS = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate"}


def retail_events(path: object) -> dict[str, object]:
    return {"path": str(path), "columns": COLUMNS, "where": "Quantity > 0"}


def table(rows: list[str]) -> Iterator[list[object]]:
    with TemporaryDirectory() as folder:
        trees = {"today": CHECKOUT}
        if "today" not in rows:
            archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASE])
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
            trees[RELEASE] = Path(folder)
        for row in [each for each in rows if each != "today"] or ("retail", "demo", "busy"):
            if row == "busy":
                yield [row, "today", f"{_beside_busy_cores():.0f} s"]
            for name, tree in trees.items() if row != "busy" else ():
                if row in ("retail", "demo"):
                    yield [row, name, f"{_seconds(tree, row):.0f} s"]
                else:
                    yield [row, name]
                    _run(tree, tree, "benchmarks", *row.split())


def _run(tree: Path, folder: Path, *module: str) -> None:
    variables = os.environ | {"PYTHONPATH": str(tree)}
    subprocess.run([sys.executable, "-P", "-m", *module], cwd=folder, env=variables, check=True)


def _seconds(tree: Path, row: str) -> float:
    with TemporaryDirectory() as folder:
        if row == "retail":
            config = {"events": retail_events(data_folder().absolute() / "online-retail")}
            Path(folder, "nightrec.yaml").write_text(yaml.safe_dump(config))
        started = time.perf_counter()
        _run(tree, Path(folder), "pipeline", "run" if row == "retail" else "demo")
        return time.perf_counter() - started


def _beside_busy_cores() -> float:
    with ExitStack() as stack:
        for _ in range(cpu_count()):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: 0"]))
            stack.callback(busy.kill)
        return _seconds(CHECKOUT, "retail")
