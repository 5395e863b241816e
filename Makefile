PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadgroup

.PHONY: build test test-slow test-plain lint preview bench results

build: $(VENV)/with-site $(VENV)/with-checkpoints
	$(BIN)/floatproof build

test: $(VENV)/with-test $(VENV)/with-fast
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/with-test $(VENV)/with-fast
	$(PYTEST) -m slow

# Without the `fast` extra, which the two above then install again.
test-plain: $(VENV)/with-test
	$(BIN)/python -m pip uninstall --quiet --yes numba
	rm -f $(VENV)/with-fast
	$(PYTEST) -m "not slow and not kernels" tests/arrays tests/checkpoints/test_samples.py tests/dot/test_matmul.py

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

preview: build
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site

bench: $(VENV)/with-test $(VENV)/with-fast $(VENV)/with-libraries
	$(BIN)/python -m tests.benchmarks.speed

# Takes hours. For one library: make results TARGETS=eigen
results: $(VENV)/with-results $(VENV)/with-fast $(VENV)/results
	$(BIN)/python site/results/record.py $(TARGETS)
	$(BIN)/python site/results/replay.py $(TARGETS)

$(VENV)/results: site/results/environment.yml | $(BIN)/python
	micromamba create --quiet --yes --prefix $(abspath $@) --file $<
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml.
$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
