PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup setup-label demo test test-label bench

setup: .venv/installed

# torch goes first and alone, so that nothing else picks another build of it.
.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $$(grep '^torch==' requirements.txt)
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

setup-label: .venv-label/installed

.venv-label/installed: requirements-label.txt pyproject.toml
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/pip install --quiet $$(grep '^torch==' requirements.txt)
	.venv-label/bin/pip install --quiet --requirement requirements-label.txt --editable .
	.venv-label/bin/pip install --quiet --no-deps monailabel==0.8.5
	touch $@

demo: setup
	$(BIN)/screening demo

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

test-label: setup setup-label
	$(BIN)/pytest -m label

bench: setup
	$(BIN)/python -m tests.benchmarks
