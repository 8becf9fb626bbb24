NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
# The first Python that is new enough. Apple's python3 is not, and may stand before a newer one on the path.
PYTHON ?= $(or $(shell for one in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$one $(NEW_ENOUGH) 2>/dev/null && echo $$one && break; done),python3)
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gridstation-tools
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 4 --dist worksteal

.PHONY: demo test tools test-integration soak bench lint format

demo: .venv/.runtime
	$(BIN)/grid demo

test: .venv/.development
	$(PYTEST) --ignore tests/integration -m "not long"

tools:
	scripts/install-tools "$(TOOLS)"

# The long runs, and those against the real outside programs.
test-integration: .venv/.extras tools
	GRID_TEST_TOOLS="$(TOOLS)" $(PYTEST) -n 3 -m long

# A kill at every crash point, and the deterministic simulation over many more seeds than the tests run.
soak: .venv/.development tools
	GRID_TEST_TOOLS="$(TOOLS)" GRID_CRASH_STRIDE=1 $(PYTEST) -n 3 tests/integration/test_crash_points.py
	PYTHONPATH=tests $(BIN)/python -m simulation --seeds 10000

# The station's speed, each figure beside a floor that is measured in the same run. It wants a quiet machine.
bench: .venv/.runtime
	$(BIN)/python benchmarks/station.py

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.development
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

.venv/.runtime: pyproject.toml constraints.txt
	@$(BIN)/python $(NEW_ENOUGH) 2>/dev/null || $(PYTHON) $(NEW_ENOUGH) 2>/dev/null || { \
		echo "gridstation needs Python 3.11 or newer, and $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)."; \
		echo "Install one, as with: brew install python. Or name yours: make $(MAKECMDGOALS) PYTHON=/path/to/python3"; \
		exit 1; } >&2
	@# An environment that an older Python made keeps that Python, so it is made anew.
	@$(BIN)/python $(NEW_ENOUGH) 2>/dev/null && test -x $(BIN)/pip || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.development: .venv/.runtime
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv/.extras: .venv/.development
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,semantic,cluster,mcp,otel]' playwright
	touch $@
