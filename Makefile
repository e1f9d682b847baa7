PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-quick test-cluster test-long lint bench

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/plica demo

test: install
	$(BIN)/pytest -m 'not cluster and not long'

test-quick: install
	$(BIN)/pytest -m 'not slow and not ray and not cluster and not long'

test-cluster: install
	$(BIN)/pytest -m 'cluster and not long'

test-long: install
	$(BIN)/pytest -m long

# Takes hours. DATA is the folder of the public sets: see docs/performance.md.
bench: install
	PATH="$(CURDIR)/$(BIN):$$PATH" benchmarks/all.sh $(DATA) $(LUDWIG)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
