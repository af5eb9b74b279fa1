PYTHON ?= python3
# PyTorch's build: auto, cpu or cuda.
TORCH ?= auto
UV := .tools/bin/uv
BIN := .venv/bin
INSTALLED_FROM := pyproject.toml uv.lock $(if $(filter auto,$(TORCH)),,again)

.PHONY: setup demo test test-slow test-long test-faults test-cloud test-install test-gpu lint format docs again

setup: .venv/.synced
	@sh scripts/ensure-java.sh

demo: .venv/.plain
	@sh scripts/ensure-java.sh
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

test-gpu: setup
	PYTHON=$(BIN)/python sh scripts/check-gpu.sh

lint: .venv/.synced
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.synced
	$(BIN)/python scripts/reference.py docs/*.md

format: .venv/.synced
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

.venv/.plain: $(INSTALLED_FROM) | $(UV)
	sh scripts/install-dependencies.sh .tools $(TORCH) --no-dev $(SYNC_FLAGS)
	@touch $@

.venv/.synced: $(INSTALLED_FROM) | $(UV)
	sh scripts/install-dependencies.sh .tools $(TORCH) $(SYNC_FLAGS)
	@touch $@ .venv/.plain

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.13,<0.14"
