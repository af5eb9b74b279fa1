"""`nightrec up`: Airflow's components and the MLflow UI as child processes, on loopback."""

import json
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic

import psutil
import requests

from pipeline.errors import InputError, NightrecError
from pipeline.project import Project
from pipeline.releases.experiment import runs_page
from pipeline.releases.registry import Registry
from pipeline.runtime.logs import rotating_log
from pipeline.runtime.storage import Storage
from pipeline.scheduling.embedded import EmbeddedAirflow

log = logging.getLogger(__name__)

HOST, USER = "127.0.0.1", "admin"
START_SECONDS, STOP_SECONDS, LAST_LINES_SECONDS = 300, 30, 5
CREDENTIALS = "credentials.json"


def serve(project: Project) -> None:
    config, stop = project.config, threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as stack:
        try:
            stack.enter_context(project.locks.hold("up", wait=False))
        except BlockingIOError:
            raise InputError("`nightrec up` is running for this project already.") from None
        airflow, own_mlflow = EmbeddedAirflow(config), not config.mlflow.is_server
        _require_free(config.airflow.port, "airflow")
        if own_mlflow:
            _require_free(config.mlflow.port, "mlflow")
        folder = config.home_path / "servers"
        keys = _credentials(folder)
        log.info("preparing Airflow")
        airflow.prepare()
        environment = airflow.environment | _airflow_settings(folder, keys)
        children = _Children(stack, folder, stop)
        children.start("api-server", ["airflow", "api-server", "--workers", "1"], environment)
        pages = {"Airflow": (airflow.url, f"{airflow.url}/api/v2/version")}
        if own_mlflow:
            children.start("mlflow", *_mlflow(project, folder, keys))
            url = f"http://{HOST}:{config.mlflow.port}"
            pages["MLflow"] = url + runs_page(Registry(project).experiment_id), f"{url}/health"
        for _, probe in pages.values():
            children.wait_for(probe)
        if stop.is_set():
            return
        children.start("dag-processor", ["airflow", "dag-processor"], environment)
        # Its log server would bind every interface.
        children.start("scheduler", ["airflow", "scheduler", "--skip-serve-logs"], environment)
        for name, (url, _) in pages.items():
            log.info("%s is at %s", name, url)
        log.info(
            "sign in as %s, with the password in %s; stop with Ctrl-C", USER, folder / CREDENTIALS
        )
        while not stop.wait(1):
            children.check()
        log.info("stopping")


class _Children:
    def __init__(self, stack: ExitStack, folder: Path, stop: threading.Event) -> None:
        self.stack, self.folder, self.stop = stack, folder, stop
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(
        self, name: str, module_and_arguments: list[str], environment: dict[str, str]
    ) -> None:
        process = self.processes[name] = subprocess.Popen(
            [sys.executable, "-P", "-m", *module_and_arguments],
            env=environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        copier = threading.Thread(target=_copy_output, args=(process, self.folder / f"{name}.log"))
        copier.daemon = True  # a process that has escaped `_end` may hold the pipe open
        copier.start()
        self.stack.callback(copier.join, LAST_LINES_SECONDS)
        self.stack.callback(_end, process)

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise NightrecError(f"The {name} has stopped.\nIts log: {self.folder / name}.log")

    def wait_for(self, url: str) -> None:
        deadline = monotonic() + START_SECONDS
        with requests.Session() as session:
            session.trust_env = False  # no proxy
            while not self.stop.wait(0.5):
                self.check()
                with suppress(requests.RequestException):
                    if session.get(url, timeout=5).ok:
                        return
                if monotonic() > deadline:
                    raise NightrecError(f"{url} does not answer.\nThe logs are in {self.folder}.")


def _copy_output(process: subprocess.Popen[bytes], path: Path) -> None:
    with rotating_log(path) as write:
        for line in process.stdout or ():
            write(line.decode(errors="replace"))


def _end(process: subprocess.Popen[bytes]) -> None:
    """End a server and its descendants. Its process group lacks the commands that tasks run."""
    family = []
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                end(member)
        family = psutil.wait_procs(family, STOP_SECONDS)[1]
    with suppress(ProcessLookupError):  # what a crashed server has left behind
        os.killpg(process.pid, signal.SIGKILL)


def _require_free(port: int, section: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({error.strerror}).\nSet {section}.port."
        ) from None


def _credentials(folder: Path) -> dict[str, str]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    keys = Storage(folder).read_json(CREDENTIALS) or {
        "user": USER,
        "password": secrets.token_urlsafe(18),
        "signing_key": secrets.token_hex(64),
    }
    _write_private(folder / CREDENTIALS, json.dumps(keys, indent=2))
    return keys


def _write_private(path: Path, text: str) -> str:
    path.touch(mode=0o600)
    path.write_text(text)
    return str(path)


def _airflow_settings(folder: Path, keys: dict[str, str]) -> dict[str, str]:
    logins = json.dumps({USER: keys["password"]})
    passwords = _write_private(folder / "airflow-passwords.json", logins)
    return {
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": passwords,
        "AIRFLOW__API_AUTH__JWT_SECRET": keys["signing_key"],
        "AIRFLOW__API__SECRET_KEY": keys["signing_key"],
    }


def _mlflow(
    project: Project, folder: Path, keys: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    settings = (
        f"[mlflow]\ndefault_permission = READ\nadmin_username = {USER}\n"
        "database_uri = sqlite:///mlflow-users.db\nauth_cache_ttl_seconds = 60\n"
    )
    environment = dict(os.environ) | {
        "MLFLOW_BACKEND_STORE_URI": Registry(project).uri,
        "MLFLOW_AUTH_CONFIG_PATH": _write_private(folder / "mlflow-auth.ini", settings),
        "MLFLOW_AUTH_ADMIN_PASSWORD": keys["password"],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": keys["signing_key"],
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # nine processes that nothing here uses
    }
    address = ["--host", HOST, "--port", str(project.config.mlflow.port)]
    return ["mlflow", "server", *address, "--workers", "1", "--app-name", "basic-auth"], environment
