PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: setup demo test test-slow test-long test-faults test-cloud test-install lint format

setup: .venv/.synced
	@sh scripts/ensure-java.sh

demo: setup
	$(BIN)/nightrec demo

test: setup
	$(BIN)/pytest -n 2 -m "not (slow or long or faults or cloud)"

test-slow: setup
	$(BIN)/pytest -n 2 -m "slow and not long"

test-long: setup
	$(BIN)/pytest -n 2 -m long

test-faults: setup
	$(BIN)/pytest -n 2 -m faults

test-cloud: setup
	sh scripts/ensure-test-programs.sh cloud
	$(BIN)/pytest -n 2 -m cloud

test-install: setup
	sh scripts/check-install.sh git

lint: .venv/.synced
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.synced
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked $(SYNC_FLAGS)
	@touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.13,<0.14"
