PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-peers test-manual lint format docs benchmark

demo: $(VENV)/.installed
	$(BIN)/lstm-research sweep --config=demo --workdir=runs/demo

test: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto --dist loadfile -m "not peers and not manual"

# Also needs pdflatex and chromium on the PATH.
test-peers: $(VENV)/.installed-test $(VENV)/.installed-peers
	$(BIN)/pytest -q -n auto --dist loadfile -m peers

test-manual: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto -m manual

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.installed-lint
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .

docs: $(VENV)/.installed
	$(BIN)/python docs/write_reference.py

benchmark: $(VENV)/.installed-peers
	$(BIN)/python experiments/benchmark.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
