PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# A thread for each worker: more would only wait on each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

.PHONY: demo install test test-slow lint

demo: install ## Train on a generated catalogue and serve it
	@$(BIN)/recsys-meta demo

install: $(VENV)/.installed

test: $(VENV)/.installed-test
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.installed-test ## A browser, long trainings and exports, and long stories with real servers
	$(PYTEST) -m slow

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("recsys-meta needs Python 3.11 to 3.14: try make PYTHON=python3.11" if not (3, 11) <= sys.version_info < (3, 15) else 0)'
	@echo "Installing into $(VENV), once. PyTorch is large, so this takes a few minutes."
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) torch
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	@echo "Installing the $* tools into $(VENV), once."
	@$(INSTALL) --editable ".[$*]"
	@touch $@
