PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Few steps, so that the demo takes minutes on two cores. `make demo SET=` trains for as long as the default.
SET ?= --set student.steps=100
OUT ?= demo/$(if $(VIDEOS),$(notdir $(abspath $(firstword $(VIDEOS)))),generated)-run

.PHONY: install demo test check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(if $(VIDEOS),,$(BIN)/python -m pseudotrack.demo demo/generated)
	$(BIN)/pseudotrack run $(or $(VIDEOS),demo/generated) --out $(OUT) $(SET)

test: $(INSTALLED)
	$(BIN)/python -m compileall -q pseudotrack  # for the hundreds of processes that the tests start
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder --durations 10

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
