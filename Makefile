PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs bench

demo: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo.sh build/demo

test: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/ready
	$(BIN)/python docs/reference.py > docs/reference.md

# SPEECH=folder times the pipeline on real speech.
bench: .venv/ready
	$(PIP) --editable ".[bench]"
	$(BIN)/python tests/benchmarks/speed.py $(if $(SPEECH),--speech "$(SPEECH)")
	$(BIN)/python tests/benchmarks/sweep.py
	$(BIN)/python tests/benchmarks/scale.py $(if $(SPEECH),--speech "$(SPEECH)")
	$(BIN)/python tests/benchmarks/fidelity.py $(if $(SPEECH),--speech "$(SPEECH)")

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable ".[dev]"
	$(BIN)/python -m compileall -q bltools
	touch $@
