PYTHON ?= python3
BIN := .venv/bin
# Tests start hundreds of processes, which would each compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/guardian demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 3

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ONLY="scan idle" QUICK=1
bench: | .venv-bench/bin/python
	.venv-bench/bin/python -m pip install -q . -r bench/requirements.txt
	PATH="$$PATH:/usr/sbin" .venv-bench/bin/python -m bench $(if $(QUICK),--quick) $(ONLY)

.venv-bench/bin/python:
	$(PYTHON) -m venv .venv-bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/installed
