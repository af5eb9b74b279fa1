#!/bin/sh
# Starts one service by its role, or runs any other command. Outside a container it binds to loopback.
set -eu
: "${NIGHTREC_STATE:?names the folder for logs, artifacts and work files}"
bind=${BIND_ADDRESS:-127.0.0.1}
export AIRFLOW_HOME="$NIGHTREC_STATE/airflow" AIRFLOW__CORE__LOAD_EXAMPLES=False
export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS=admin:admin
export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE="$AIRFLOW_HOME/passwords.json"
export MLFLOW_DISABLE_TELEMETRY=true SCARF_ANALYTICS=false

use_project() {
  AIRFLOW__CORE__DAGS_FOLDER=$(python -Pc 'from pipeline.scheduling.embedded import dags_folder; print(dags_folder())')
  AIRFLOW__CORE__DEFAULT_TIMEZONE=$(setting timezone)
  export AIRFLOW__CORE__DAGS_FOLDER AIRFLOW__CORE__DEFAULT_TIMEZONE
}
setting() { python -Pc "from pipeline.config import load_config; print(load_config().$1)"; }
spark() {
  SPARK_HOME=$(python -Pc 'import pyspark; print(pyspark.__path__[0])')
  export SPARK_HOME SPARK_LOCAL_IP="$bind"
  exec "$SPARK_HOME/bin/spark-class" "$@" --host "${SPARK_HOST:-$bind}"
}

case ${1:-} in
  airflow-init)
    : "${ADMIN_PASSWORD:?is the password of the user admin}"
    use_project
    mkdir -p "$AIRFLOW_HOME"
    (umask 077 && python -c 'import json, os; print(json.dumps({"admin": os.environ["ADMIN_PASSWORD"]}))' \
      >"$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE")
    airflow db migrate
    exec airflow pools set "$(setting airflow.pool)" "${POOL_SLOTS:-1}" "nightrec trainings"
    ;;
  airflow-api) use_project && exec airflow api-server --host "$bind" --port "${PORT:-8080}" --workers 1 ;;
  airflow-dags) use_project && exec airflow dag-processor ;;
  airflow-scheduler) use_project && exec airflow scheduler --skip-serve-logs ;;
  mlflow)
    : "${ADMIN_PASSWORD:?is the password of the user admin}" "${MLFLOW_BACKEND_STORE_URI:?}"
    mkdir -p "$NIGHTREC_STATE/mlflow" && cd "$NIGHTREC_STATE/mlflow"
    export MLFLOW_AUTH_ADMIN_PASSWORD="$ADMIN_PASSWORD" MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    exec mlflow server --host "$bind" --port "${PORT:-5000}" --workers 1 --app-name basic-auth
    ;;
  spark-master) spark org.apache.spark.deploy.master.Master --port "${PORT:-7077}" --webui-port "${UI_PORT:-8081}" ;;
  spark-worker)
    spark org.apache.spark.deploy.worker.Worker "${SPARK_MASTER_URL:?}" --webui-port "${UI_PORT:-8081}" \
      --work-dir "$NIGHTREC_STATE/spark"
    ;;
  *) exec "$@" ;;
esac
