PYTHON ?= python3
BIN := .venv/bin
# These need the profiler, so they use the embedded simulator even where AWS's SDK is installed.
EMBEDDED := NKILIB_EXT_BACKEND=embedded

.PHONY: demo test lint bench docs

demo: .venv/ready
	$(EMBEDDED) $(BIN)/python -m benchmarks.demo

test: .venv/ready
	$(BIN)/pytest -q -o console_output_style=classic -n auto --maxprocesses 8 $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/ready
	$(EMBEDDED) $(BIN)/python -m benchmarks.measured
	$(EMBEDDED) $(BIN)/python -m benchmarks $(ARGS)

docs: .venv/ready
	$(EMBEDDED) $(BIN)/python -m docs.generate

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
