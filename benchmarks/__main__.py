"""`python -m benchmarks NAME` prints one table of docs/benchmarks.md."""

import argparse
from importlib import import_module

from joblib import cpu_count

from models.device import prepare_process

BENCHMARKS = (
    "accuracy",
    "ablations",
    "extras",
    "race",
    "throughput",
    "scale",
    "study",
    "next_week",
    "chances",
    "new_items",
    "discovery",
    "together",
    "lift",
    "lists",
    "slots",
    "value",
    "replay",
    "reasons",
    "export",
    "brunch",
    "big_night",
    "ageing",
    "one_more_day",
    "bucket",
    "gpu",
    "release",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("benchmark", choices=BENCHMARKS)
parser.add_argument("rows", nargs="*", help="only these rows; default: all")
parser.add_argument("--threads", type=int, default=cpu_count())
arguments = parser.parse_args()
prepare_process(arguments.threads)
for cells in import_module(f"benchmarks.{arguments.benchmark}").table(arguments.rows):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
