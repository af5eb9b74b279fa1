"""The DAG's pods on a real API server. With no node, the test runs each pod's command itself."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml
from kubernetes import client, config, utils

from pipeline.scheduling.embedded import EmbeddedAirflow
from tests.cloud.conftest import FIRST, SECOND, live, stored
from tests.cloud.servers import SECRET, api_server
from tests.projects import NO_NETWORK, nightrec
from tests.servers import PASSWORD

pytestmark = pytest.mark.cloud

MANIFESTS = Path(__file__).parents[2] / "docker/kubernetes/nightrec.yaml"
SECRETS = ("LOCKS_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
EVERY_POD = """
from airflow.dag_processing.dagbag import DagBag

for task in (task for dag in DagBag().dags.values() for task in dag.tasks):
    task.arguments, task.name = task.command_line, task._set_name(task.name)  # as in `execute`
    task.client.create_namespaced_pod("nightrec", task.build_pod_request_obj(), dry_run="All")
    print("accepted", task.task_id)
"""


def pod_settings(hook=None):
    env = {k: v for k, v in os.environ.items() if k.startswith("AWS_") and k not in SECRETS}
    return {
        "image": "nightrec:cpu",
        "namespace": "nightrec",
        "service_account": "nightrec",
        "secrets": {"nightrec": list(SECRETS)},
        "env": env | ({"HOOK": hook[0]} if hook else {}),
        "resources": {"requests": {"cpu": 1, "memory": "4Gi"}},
        "training": {
            "image": "nightrec:cuda",
            "gpus": 1,
            "node_selector": {"pool": "gpu"},
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        },
        "steps": {"publish": {"resources": {"limits": {"memory": "8Gi"}}}},
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as folder:
        api = config.new_client_from_config(str(folder / "admin"))
        utils.create_from_yaml(api, yaml_objects=list(yaml.safe_load_all(MANIFESTS.read_text())))
        yield client.CoreV1Api(api), folder / "airflow"


@contextmanager
def acting_as_node(api, folder):
    """Run each new pod's command in an empty folder, with its variables only. Yields the pods."""
    pods, done = {}, threading.Event()

    def run(pod):
        (container,), name = pod.spec.containers, pod.metadata.name
        (disk := folder / name).mkdir(parents=True)
        variables = {each.name: each.value or os.environ[each.name] for each in container.env}
        variables |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        answer = disk / "answer"
        command = [
            str(answer) if a == container.termination_message_path else a for a in container.args
        ]
        environment = variables | {"HOME": str(disk), "TMPDIR": str(disk)}
        status = subprocess.call([*container.command, *command], cwd=disk, env=environment)
        ending = {"exitCode": status, "message": answer.read_text() if answer.exists() else ""}
        state = {"name": container.name, "image": container.image, "imageID": "", "ready": False}
        state |= {"restartCount": 0, "state": {"terminated": ending}}
        found = {"phase": "Failed" if status else "Succeeded", "containerStatuses": [state]}
        api.patch_namespaced_pod_status(name, "nightrec", {"status": found})

    def watch():
        while not done.wait(0.2):
            for pod in api.list_namespaced_pod("nightrec").items:
                if pod.metadata.name not in pods:
                    run(pods.setdefault(pod.metadata.name, pod))

    (node := threading.Thread(target=watch)).start()
    try:
        yield pods
    finally:
        done.set()
        node.join()


def run_dag(project, cluster, day):
    """Airflow has only the config, and the account that the manifests allow to run pods."""
    (api, kubeconfig), airflow = cluster, EmbeddedAirflow(project.config)
    kept = {name: value for name, value in airflow.environment.items() if name not in SECRETS}
    airflow.environment = kept | {"KUBECONFIG": str(kubeconfig)}
    airflow.prepare()
    with acting_as_node(api, project.config.file.parent.with_name("disks")) as pods:
        airflow.call("dags", "test", "nightrec_nightly", day)
    with closing(sqlite3.connect(airflow.home / "airflow.db")) as database:
        found = database.execute("select task_id, state, try_number from task_instance").fetchall()
    by_task = {pod.metadata.labels["task_id"]: pod for pod in pods.values()}
    return {task: (state, tries) for task, state, tries in found}, by_task


def test_the_pods_make_the_night_of_a_disk(remote_shop, cluster, on_disk):
    project = remote_shop(airflow={"kubernetes": pod_settings(), "retries": 0})
    states, pods = run_dag(project, cluster, FIRST)
    assert states.pop("publish_champion")[0] == "skipped"
    assert set(states.values()) == {("success", 1)}
    assert live(project) == on_disk[FIRST]
    limits = {task: pod.spec.containers[0].resources.limits for task, pod in pods.items()}
    assert {task: each for task, each in limits.items() if each} == {
        "train_ssept": {"nvidia.com/gpu": "1"},
        "publish": {"memory": "8Gi"},
    }
    training = pods["train_ssept"].spec
    assert (training.containers[0].image, training.node_selector) == (
        "nightrec:cuda",
        {"pool": "gpu"},
    )
    assert {pod.spec.service_account_name for pod in pods.values()} == {"nightrec"}
    specs = json.dumps([pod.to_dict() for pod in pods.values()], default=str)
    assert not any(secret in specs for secret in (SECRET, PASSWORD))
    assert cluster[0].list_namespaced_pod("nightrec").items == []


def test_a_pod_that_refuses_its_input_is_not_retried_and_sends_one_alert(
    remote_shop, cluster, bucket, hook
):
    events = {"path": f"{bucket}/none", "columns": {"user": 0, "item": 1, "time": 2}}
    settings = {"kubernetes": pod_settings(hook), "retries": 2}
    project = remote_shop(events=events, airflow=settings, alerts={"webhook": "${HOOK}"})
    states, pods = run_dag(project, cluster, FIRST)
    assert (states["ingest"], set(pods)) == (("failed", 1), {"ingest", "alert"})
    assert [(each["step"], "no such file" in each["message"]) for each in hook[1]] == [
        ("ingest", True)
    ]


def test_the_champion_scores_after_a_failed_training(remote_shop, cluster):
    assert nightrec(remote_shop(models=NO_NETWORK), "run", "--date", FIRST) == 0
    settings = {"kubernetes": pod_settings(), "retries": 0}
    project = remote_shop(models={"ssept": {"learning_rate": 1e30}}, airflow=settings)
    states, _ = run_dag(project, cluster, SECOND)
    assert (states["train_ssept"][0], states["publish_champion"][0]) == ("failed", "success")
    served = stored(project, "live", "date", "model_version")
    assert {(str(day), version) for day, version in served} == {(SECOND, "1")}


def test_the_pod_of_every_task_of_every_dag_is_accepted(remote_shop, cluster):
    airflow = EmbeddedAirflow(remote_shop(airflow={"kubernetes": pod_settings()}).config)
    airflow.prepare()
    variables = airflow.environment | {"KUBECONFIG": str(cluster[1])}
    said = subprocess.check_output([sys.executable, "-c", EVERY_POD], env=variables, text=True)
    tasks = {line.split()[1] for line in said.splitlines() if line.startswith("accepted")}
    assert tasks >= {"wait_for_input", "publish_champion", "alert", "prune", "tune", "study"}
