PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test bench

setup: .venv/installed

# torch goes first and alone, so that nothing else picks another build of it.
.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $$(grep '^torch==' requirements.txt)
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

demo: setup
	$(BIN)/screening demo

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

bench: setup
	$(BIN)/python tests/benchmarks/dirlean_speed.py
