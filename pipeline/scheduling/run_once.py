"""`python -m pipeline.scheduling.run_once DAG_ID [TIME]` runs a DAG with no scheduler.

`airflow dags test` does the same, but cannot leave the logical date out.
"""

import sys
from datetime import datetime

from airflow.dag_processing.dagbag import DagBag

if __name__ == "__main__":
    dag_id, *moment = sys.argv[1:]
    bag = DagBag()
    if dag_id not in bag.dags:
        sys.exit("\n".join(bag.import_errors.values()))
    logical_date = datetime.fromisoformat(moment[0]) if moment else None
    sys.exit(bag.dags[dag_id].test(logical_date=logical_date).state != "success")
