"""The compose file and the image's scripts, as far as they can be checked with no Docker engine."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
import requests

from tests.projects import make_project
from tests.servers import free_port, program, running, wait_until

DOCKER = Path(__file__).parents[2] / "docker"


def role(name, folder, **variables):
    """The entry script's command line and environment."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    given = {"PATH": path, "NIGHTREC_STATE": folder, "NIGHTREC_CONFIG": folder / "nightrec.yaml"}
    environment = os.environ | {key: str(value) for key, value in (given | variables).items()}
    return {"command": ["sh", DOCKER / "entrypoint.sh", name], "env": environment}


def is_healthy(page):
    return not subprocess.run(
        [sys.executable, DOCKER / "healthcheck.py", page], capture_output=True
    ).returncode


def test_the_dockerfile_passes_its_linter():
    result = subprocess.run(
        [program("hadolint"), DOCKER / "Dockerfile"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_compose_has_no_default_password_and_publishes_on_loopback(tmp_path, profile):
    settings = tmp_path / "env"
    command = [program("docker-compose"), "-f", DOCKER / "compose.yaml", "--env-file", settings]
    command += ["--profile", profile, "--profile", "s3", "config", "--format", "json"]
    settings.touch()
    assert "make-env.sh" in subprocess.run(command, capture_output=True, text=True).stderr
    settings.unlink()
    subprocess.run(["sh", DOCKER / "make-env.sh", tmp_path, settings], check=True)
    services = json.loads(subprocess.check_output(command))["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    assert [name for name, each in services.items() if "healthcheck" not in each] == [
        "airflow-init"
    ]
    assert len(services["postgres"]["environment"]["POSTGRES_PASSWORD"]) == 48
    password = services["minio"]["environment"]["MINIO_ROOT_PASSWORD"]
    assert services["spark-worker"]["environment"]["AWS_SECRET_ACCESS_KEY"] == password != ""
    (scheduler,) = (each for name, each in services.items() if "scheduler" in name)
    assert ("nvidia" in json.dumps(scheduler)) == (profile == "gpu")


@pytest.mark.long
def test_the_entry_script_starts_airflow_and_mlflow_on_postgresql(tmp_path, postgres):
    """test_cluster.py starts Spark with it."""
    make_project(tmp_path)
    with psycopg.connect(postgres, autocommit=True) as server:
        for name in ("entry_airflow", "entry_mlflow"):
            server.execute(f"CREATE DATABASE {name}")
    base, password, api, mlflow = (
        postgres.removesuffix("postgres"),
        "a long 'password'",
        free_port(),
        free_port(),
    )
    shared = {
        "ADMIN_PASSWORD": password,
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"{base}entry_airflow",
        "AIRFLOW__CORE__PARALLELISM": 1,
        "MLFLOW_BACKEND_STORE_URI": f"{base}entry_mlflow",
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "key",
    }
    with running(**role("airflow-init", tmp_path, **shared)) as init:
        assert init.wait() == 0
    assert not is_healthy(f"{mlflow}/health")
    with ExitStack() as stack:
        for name, port in (
            ("airflow-api", api),
            ("mlflow", mlflow),
            ("airflow-dags", ""),
            ("airflow-scheduler", ""),
        ):
            stack.enter_context(running(**role(name, tmp_path, PORT=port, **shared)))
        wait_until(
            lambda: is_healthy(f"{api}/api/v2/version") and is_healthy(f"{mlflow}/health"), pause=2
        )
        airflow = requests.Session()
        token = airflow.post(
            f"http://127.0.0.1:{api}/auth/token", json={"username": "admin", "password": password}
        )
        airflow.headers["Authorization"] = f"Bearer {token.json()['access_token']}"
        wait_until(
            lambda: airflow.get(f"http://127.0.0.1:{api}/api/v2/dags/nightrec_nightly").ok, pause=1
        )
        health = f"http://127.0.0.1:{api}/api/v2/monitor/health"
        wait_until(lambda: airflow.get(health).json()["scheduler"]["status"] == "healthy", pause=1)
        models = f"http://127.0.0.1:{mlflow}/api/2.0/mlflow/registered-models/search"
        assert [
            requests.get(models, auth=each).status_code for each in (None, ("admin", password))
        ] == [401, 200]
