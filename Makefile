# Each target does its own set-up in .venv. ARGS passes flags: make demo ARGS="--seed 7"

BIN := .venv/bin
INSTALL := scripts/install.sh
# Without a server the variable is empty, and whatever needs one says so.
WITH_NATS := NATS_SERVER="$$(scripts/nats-server.sh)"

# Tests start many processes, which should not each compile the library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint bench
.NOTPARALLEL:

help:
	@echo "make demo    watch agents investigate an incident"
	@echo "make test    lint, then run every test"
	@echo "make lint    check style, types and layers"
	@echo "make bench   run the benchmarks"

demo: .venv/.installed
	@$(if $(filter --nats,$(ARGS)),$(WITH_NATS)) $(BIN)/blackboard demo $(ARGS)

test: lint
	$(WITH_NATS) $(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/.installed
	$(WITH_NATS) $(BIN)/python -m benchmarks $(ARGS)

.venv/.installed: pyproject.toml
	@scripts/venv.sh
	@echo "Installing into .venv ..." >&2
	@$(INSTALL) .
	@touch $@

.venv/.installed-dev: pyproject.toml
	@scripts/venv.sh
	@echo "Installing into .venv, with the development tools ..." >&2
	@$(INSTALL) '.[dev]'
	@touch .venv/.installed $@
