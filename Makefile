PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode
LOCK := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-lowest lint format install install-dev bench lock docs demo-model

demo: install
	$(BIN)/ifef demo

# Two workers already fill two cores, and BLAS threads beyond those only spin.
# Tests start ifef in many processes, which might otherwise each compile it.
test: install-dev
	$(BIN)/python -m compileall -q ifef
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -q

# The tests again, on the oldest version of each dependency that pyproject.toml allows.
LOWEST := .venv-lowest
test-lowest: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python $(LOWEST)
	$(UV) pip compile --quiet --python $(LOWEST)/bin/python --resolution lowest-direct \
	  --all-extras pyproject.toml -o $(LOWEST)/lowest.txt --upgrade
	$(UV) pip install --quiet --python $(LOWEST)/bin/python --compile-bytecode \
	  -r $(LOWEST)/lowest.txt --group dev -e .
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest -n 2 --dist loadfile -q

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: install-dev
	$(BIN)/pytest benchmarks -s

docs: install-dev
	$(BIN)/python -m scripts.generate_docs

demo-model: install-dev
	$(BIN)/python -m scripts.train_demo_model
	$(BIN)/python -m scripts.train_demo_detector

install: $(VENV)/.core
install-dev: $(VENV)/.dev

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.core $(VENV)/.dev: $(VENV)/.%: requirements/%.lock pyproject.toml | $(UV)
	$(INSTALL) -r $<
	$(INSTALL) --no-deps -e .
	touch $@

# The smaller locks take their versions from dev.lock, so what ships is what was tested.
lock: | $(UV)
	$(LOCK) pyproject.toml --all-extras --group dev -o requirements/dev.lock
	$(LOCK) pyproject.toml -c requirements/dev.lock -o requirements/core.lock
	$(MAKE) lock-images

include docker/targets.mk experiments/targets.mk
