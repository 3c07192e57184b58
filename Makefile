PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Few clips and steps, so that the demo takes minutes on two cores. `make demo SET=` runs the default recipe.
SET ?= --set clips.per_video=2 --set student.steps=600 --set student.validations=1
OUT ?= demo/$(if $(VIDEOS),$(notdir $(abspath $(firstword $(VIDEOS)))),tape)-run

.PHONY: install demo test check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
ifdef VIDEOS
	$(BIN)/pseudotrack run $(VIDEOS) --out $(OUT) $(SET)
else
	$(BIN)/python -m pseudotrack.demo demo/tape/videos
	$(BIN)/python -m pseudotrack.demo demo/tape/annotated --annotated
	$(BIN)/pseudotrack run demo/tape/videos --out $(OUT) --set student.annotations=demo/tape/annotated $(SET)
	@echo "This footage is generated. For real footage, see docs/results/student-gain.md."
endif

test: $(INSTALLED)
	$(BIN)/python -m compileall -q pseudotrack  # for the hundreds of processes that the tests start
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder --durations 10

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
