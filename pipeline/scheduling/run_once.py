"""`python -m pipeline.scheduling.run_once DAG_ID PARAMS_JSON [TIME]` runs a DAG with no scheduler.

`airflow dags test` does the same, but cannot leave the logical date out.
"""

import json
import sys
from datetime import datetime

from airflow.dag_processing.dagbag import DagBag

if __name__ == "__main__":
    dag_id, params, *moment = sys.argv[1:]
    bag = DagBag()
    if dag_id not in bag.dags:
        sys.exit("\n".join(bag.import_errors.values()))
    logical_date = datetime.fromisoformat(moment[0]) if moment else None
    run = bag.dags[dag_id].test(logical_date=logical_date, run_conf=json.loads(params))
    sys.exit(run.state != "success")
