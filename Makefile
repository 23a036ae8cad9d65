# Each target does its own set-up in .venv. ARGS passes flags: make demo ARGS="--seed 7"

BIN := .venv/bin
INSTALL := scripts/install.sh
# Without a server the variable is empty, and whatever needs one says so.
WITH_NATS := NATS_SERVER="$$(scripts/nats-server.sh)"

# Tests start many processes, which should not each compile the library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test pytest lint docs surface bench faults fuzz floors neighbours installs
.NOTPARALLEL:

help:
	@echo "make demo    watch agents investigate an incident"
	@echo "make test    lint, then run every test"
	@echo "make pytest  run every test (ARGS='-m slow' for the full sizes)"
	@echo "make lint    check style, types and layers"
	@echo "make docs    write docs/reference/ from the code"
	@echo "make surface record additions to the public surface"
	@echo "make bench   run the benchmarks (ARGS=--quick for the main targets alone)"
	@echo "make fuzz    fuzz the parsers with atheris, 40 seconds each"
	@echo "make faults  inject faults and check the histories (FAULTS=100 SEED=1 ONLY=trim)"
	@echo "make floors  test the lowest versions that we allow (QUICK=1 for a few tests)"
	@echo "make neighbours  install beside agent frameworks, and call the server from each"
	@echo "make installs  run the demo from a clone, a wheel and a git URL (ARGS=python3.15)"

demo: .venv/.installed
	@$(if $(filter --nats,$(ARGS)),$(WITH_NATS)) $(BIN)/blackboard demo $(ARGS)

test: lint pytest

pytest: .venv/.installed-dev node_modules/.installed
	$(WITH_NATS) $(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/.installed-dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	node_modules/.bin/eslint
	node_modules/.bin/tsc

docs: .venv/.installed-dev
	$(BIN)/python scripts/stub.py
	$(BIN)/python scripts/reference.py

surface: .venv/.installed-dev
	PYTHONPATH=tests:scripts $(BIN)/python -m promises.record

bench: .venv/bench/.installed
	$(WITH_NATS) .venv/bench/bin/python -m benchmarks $(ARGS)

FAULTS ?= 100
SEED ?= 1
faults: .venv/.installed-dev
	PYTHONPATH=tests $(BIN)/python -m faults --faults $(FAULTS) --seed $(SEED) --only '$(ONLY)' \
		"$$(scripts/nats-server.sh forky)" "$$(scripts/nats-server.sh trixie)"

floors:
	@scripts/venv.sh
	$(WITH_NATS) scripts/floors.sh -n 2 --dist worksteal $(ARGS)

neighbours:
	@scripts/venv.sh
	scripts/neighbours.sh $(ARGS)

installs:
	scripts/installs.sh $(ARGS)

fuzz: .venv/.installed
	$(BIN)/python -m venv .venv/fuzz
	.venv/fuzz/bin/pip install --quiet atheris --editable .
	for target in commits exports files; do \
	  .venv/fuzz/bin/python fuzz/run.py $$target -max_total_time=40 $(ARGS) || exit; done

.venv/.installed: pyproject.toml
	@scripts/venv.sh
	@echo "Installing into .venv ..." >&2
	@$(INSTALL) .
	@touch $@

# The peers hold some packages at older versions than the tests should see, so they live apart.
.venv/bench/.installed: pyproject.toml
	@scripts/venv.sh
	@echo "Installing into .venv/bench, with the peers ..." >&2
	@$(BIN)/python -m venv .venv/bench
	@$(INSTALL) '.[bench]' .venv/bench
	@touch $@

.venv/.installed-dev: pyproject.toml
	@scripts/venv.sh
	@echo "Installing into .venv, with the development tools ..." >&2
	@$(INSTALL) '.[dev]'
	@touch .venv/.installed $@

# Only the checks of the console need Node: ESLint, the type check and the accessibility check.
node_modules/.installed: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	@touch $@
