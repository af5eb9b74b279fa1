"""The nightly pipeline. `steps/graph.py` gives a night's steps, and `night.py` runs them."""

import locale
import os

# Under the C locale a JVM cannot open a file whose name is not ASCII.
if locale.setlocale(locale.LC_CTYPE) in ("C", "POSIX"):
    os.environ["LC_ALL"] = "C.UTF-8"

# OpenMP's threads spin long while they wait, which starves whatever shares their cores.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
# Set before any of the three is imported; a value from the environment wins.
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("SCARF_ANALYTICS", "false")
# MLflow's boto3 reads only the second of these.
if "AWS_REGION" in os.environ:
    os.environ.setdefault("AWS_DEFAULT_REGION", os.environ["AWS_REGION"])
# The default waits four minutes for a server that is down.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
# Or each model version would carry the uv.lock of whatever folder the command was run in.
os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")
# With a server, it would print each run's URL among a command's JSON.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
