"""`python -m pipeline.cli.dag_once DAG_ID` runs a DAG with no scheduler, for the demo.

All tasks run in this process, so they share its imports and one JVM.
"""

import sys
from contextlib import redirect_stdout
from io import StringIO

from airflow.dag_processing.dagbag import DagBag
from airflow.utils.db import upgradedb

from pipeline.cli import main
from pipeline.scheduling.operators import Command


def _run(arguments: list[str]) -> tuple[int, str]:
    status = 0
    with redirect_stdout(StringIO()) as printed:
        try:
            main(arguments)
        except SystemExit as ending:
            status = int(ending.code or 0)
    return status, printed.getvalue().rstrip().rpartition("\n")[2]


if __name__ == "__main__":
    Command.in_process = _run
    upgradedb()
    if (dag := (bag := DagBag()).dags.get(sys.argv[1])) is None:
        sys.exit("\n".join(bag.import_errors.values()))
    sys.exit(dag.test(logical_date=None).state != "success")
