PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadgroup

.PHONY: build test test-slow lint preview bench results

build: $(VENV)/with-site
	$(BIN)/floatproof build

test: $(VENV)/with-test
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/with-test
	$(PYTEST) -m slow

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

preview: build
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site

bench: $(VENV)/with-test $(VENV)/with-libraries
	$(BIN)/python -m tests.benchmarks.speed

results: $(VENV)/with-test $(VENV)/with-libraries
	$(BIN)/python site/results/record.py $(TARGETS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml.
$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
