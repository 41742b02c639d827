PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The slow tests start SeaweedFS from here, unless `weed` is on PATH already.
TOOLS := $(abspath $(VENV))/tools

.PHONY: demo install test test-all lint

demo: $(VENV)/.installed-demo
	$(BIN)/python examples/fit_digits.py
	$(BIN)/quantmill run configs/demo.yaml

install: $(VENV)/.installed-dev

test: $(VENV)/.installed-dev
	$(BIN)/pytest -m "not slow"

test-all: export PATH := $(PATH):$(TOOLS)/bin
test-all: $(VENV)/.installed-dev $(VENV)/.installed-integration
	@command -v weed >/dev/null || micromamba create -y -p $(TOOLS) -c conda-forge seaweedfs \
		|| { echo "The S3 tests need SeaweedFS: put weed on PATH, or install micromamba."; exit 1; }
	@command -v chromium >/dev/null \
		|| { echo "The browser tests need chromium on PATH: apt-get install chromium."; exit 1; }
	$(BIN)/pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Quantmill needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
