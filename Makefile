PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: run test lint pins clients chat chat-check chat-upgrade

run: $(VENV)/requirements.installed
	@$(BIN)/python manage.py serve --demo $(ARGS)

test: $(VENV)/requirements-dev.installed
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/requirements-dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

# The outside clients that tests/clients drives. Needs Node 22.
clients: $(VENV)/requirements-dev.installed
	npm ci --prefix tests/clients --ignore-scripts --no-audit --no-fund
	$(BIN)/python -m venv tests/clients/.venv
	tests/clients/.venv/bin/python -m pip install --quiet --disable-pip-version-check -r tests/clients/requirements.txt

# The bundle of <relay-chat>, which is committed so that running Relay needs no Node.
CHAT = relay_site/chat/element
chat: $(CHAT)/node_modules
	node $(CHAT)/build.js

chat-check: $(CHAT)/node_modules
	node $(CHAT)/build.js --check

# Takes the newest release of each library in the bundle.
chat-upgrade:
	cd $(CHAT) && npm install dompurify@latest marked@latest
	$(MAKE) chat

$(CHAT)/node_modules: $(CHAT)/package-lock.json
	cd $(CHAT) && npm ci
	@touch $@

# After a change to the dependencies in pyproject.toml. Needs uv.
COMPILE = uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins:
	$(COMPILE) pyproject.toml -o requirements.txt
	$(COMPILE) pyproject.toml --extra dev -c requirements.txt -o requirements-dev.txt
	$(COMPILE) tests/clients/requirements.in -o tests/clients/requirements.txt

$(VENV)/%.installed: %.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Relay needs Python 3.11 or later.")'
	$(PYTHON) -m venv $(VENV)
