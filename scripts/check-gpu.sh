#!/bin/sh
# The CUDA tests and benchmark of models/. It needs no set-up: only a Python (PYTHON, or python3)
# with torch, numpy, scipy, safetensors, pydantic, joblib, tqdm, lightgbm, numba and pytest.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
"$python" -c 'from models.device import choose_device; choose_device("cuda")'
status=0
"$python" -m pytest -o addopts= --confcutdir tests/models -m gpu --tb=short \
  tests/models/test_cuda.py tests/models/test_contract.py || status=$?
"$python" -m benchmarks gpu cuda cpu
exit $status
