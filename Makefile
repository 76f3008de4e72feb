PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo fleet-demo test test-lab lint bench

demo: $(VENV)/.package
	$(BIN)/kubeallot why -A -f examples/incident || test $$? -eq 1
	$(BIN)/kubeallot resize web-0 -n shop --cpu 2 -f examples/shop || test $$? -eq 1

# It needs etcd and the Kubernetes programs on PATH, and says how to install them.
fleet-demo: $(VENV)/.fleet
	PATH="$(abspath $(BIN)):$$PATH" bash examples/fleet-demo.sh

# tests/parallel.py says which tests share a process, and in what order they start.
JOBS ?= auto
test: $(VENV)/.dev
	@$(BIN)/python -m compileall -q src
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses=$(JOBS) --maxprocesses=8 --dist=loadfile $(TESTS)

# Needs root: see docs/lab.md.
test-lab: $(VENV)/.dev
	$(BIN)/pytest -m lab

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One at a time: make bench BENCHMARKS=resize
BENCHMARKS ?= resize topology fit scheduling volumes devices reading why plan drain replay report fleet watch
bench: $(VENV)/.dev
	@$(BIN)/python -m compileall -q src  # as any install that is not editable does
	@missed=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || missed=1; done; exit $$missed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.fleet: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[fleet]'
	touch $@ $(VENV)/.package

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.package
