PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test install lint

# The main job: at most a 0.1% chance of touching a hazard, certified.
run: install
	$(BIN)/flipsafe flip --config-name main

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
