VERSION := $(strip $(shell cat .python-version))
VENV ?= .venv
PEERS ?= .venv-peers
BIN = $(VENV)/bin

# The first of these that really starts: a pyenv shim can be on PATH with no Python behind it.
CANDIDATES = python$(VERSION) python3 "$$(uv python find $(VERSION) 2>/dev/null)"
IS_RIGHT = -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))'
PYTHON ?= $(shell for one in $(CANDIDATES); do "$$one" $(IS_RIGHT) 2>/dev/null && echo "$$one" && break; done)
MISSING = judgekit needs Python $(VERSION): install it with `uv python install $(VERSION)` or `pyenv install $(VERSION)`
NEW_VENV = "$(or $(PYTHON),$(error $(MISSING)))" -m venv --clear

.PHONY: demo test test-quick lint docs bench

demo: $(VENV)/.installed
	$(BIN)/judgekit run protocols/demo.toml
	@echo
	$(BIN)/judgekit run protocols/demo.toml --character protocols/orin/character.toml

test: $(VENV)/.developing
	$(BIN)/python -m compileall -q judgekit tests
	$(BIN)/pytest -q -n 2 --dist worksteal

test-quick: $(VENV)/.developing
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not (browser or model or slow)"

docs: $(VENV)/.developing
	$(BIN)/python -m scripts.build_reference_docs

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.developing $(PEERS)/bin/inspect
	$(BIN)/python -m compileall -q judgekit
	$(BIN)/python -m benchmarks.speed --peer $(PEERS)/bin/inspect

$(VENV)/.python-$(VERSION):
	$(NEW_VENV) $(VENV)
	touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.python-$(VERSION)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/pip install -q -e ".[test,lint]"
	touch $@

$(PEERS)/bin/inspect:
	$(NEW_VENV) $(PEERS)
	$(PEERS)/bin/pip install -q inspect-ai openai anthropic
