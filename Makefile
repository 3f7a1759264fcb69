# Each target first sets up what it needs, in .venv and node_modules.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo demo-model test test-extra lint format docs bench chaos fuzz
.PHONY: bytecode chromium firefox webkit nginx postgres curl node

demo: .venv/installed
	$(BIN)/sessionwire serve --demo $(ARGS)

demo-model: .venv/installed-$(if $(MODEL_URL),endpoint,local-model)
	@$(BIN)/python -m sessionwire.demo.model --model "$$MODEL" --url "$$MODEL_URL" $(ARGS)

# The tests wait for sockets and disks a lot, so three workers pay on two cores.
test: .venv/installed-test bytecode node_modules/.package-lock.json chromium nginx postgres curl
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 3 --dist worksteal -m "not extra" $(ARGS)

test-extra: .venv/installed-test-extra bytecode node_modules/.package-lock.json chromium firefox webkit nginx postgres curl
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 3 --dist loadgroup -m extra $(ARGS)

bench: .venv/installed-bench bytecode node_modules/.package-lock.json postgres
	$(BIN)/python -m tools.bench $(ARGS)

chaos: .venv/installed-bench bytecode postgres
	$(BIN)/python -m tools.chaos $(ARGS)

fuzz: .venv/installed-test
	$(BIN)/python -m tools.fuzz $(ARGS)

lint: .venv/installed-lint .venv/installed-bench node_modules/.package-lock.json
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	npm run --silent lint

format: .venv/installed-lint node_modules/.package-lock.json
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	npm run --silent format

docs: .venv/installed
	$(BIN)/python -m tools.reference

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "sessionwire needs Python 3.11 or later. Name one: make PYTHON=python3.11"; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/install python3-venv
	$(PYTHON) -m venv .venv

# Installing also packs the browser's libraries, at the versions that npm has locked.
.venv/installed: pyproject.toml hatch_build.py package.json package-lock.json | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

# One dependency group of pyproject.toml. pip reads groups from version 25.1 on.
.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check 'pip>=25.1'
	$(BIN)/pip install --quiet --disable-pip-version-check --group $*
	@touch $@

node_modules/.package-lock.json: package.json package-lock.json | node
	npm ci --no-audit --no-fund

# Tests start many processes. Under PYTHONDONTWRITEBYTECODE each would compile everything again.
bytecode: .venv/installed
	@$(BIN)/python -m compileall -q protocol server client client_demo tools

node:
	@command -v npm >/dev/null || .ci/install nodejs npm

curl:
	@command -v curl >/dev/null || .ci/install curl

# Debian puts it in /usr/sbin, which only root has on the path.
nginx:
	@PATH="$$PATH:/usr/sbin" command -v nginx >/dev/null || .ci/install nginx

postgres:
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || \
		.ci/install postgresql

# The same names as in tests/harness/browser.py. A whole browser will do, at twice the CPU time.
chromium: .venv/installed-test
	@if { command -v chromium-headless-shell || command -v chromium || \
		command -v chromium-browser || command -v google-chrome; } >/dev/null; then :; \
	elif command -v apt-get >/dev/null; then .ci/install chromium-headless-shell; \
	else $(BIN)/playwright install --only-shell chromium; fi

# The same names as in tests/harness/engines.py.
firefox:
	@{ command -v firefox-esr || command -v firefox; } >/dev/null || .ci/install firefox-esr

webkit:
	@{ command -v WebKitWebDriver && command -v Xvfb; } >/dev/null || \
		.ci/install webkit2gtk-driver xvfb xauth
