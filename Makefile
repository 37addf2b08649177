# Needs Rust and a C compiler; the tests also need Python 3.11 or later, and install their packages into $(VENV).

VENV ?= .venv
# The tests mostly wait, so more workers than cores pay off.
PYTEST_FLAGS ?= -n 4 --dist worksteal

PYTHON_TOOLS := $(VENV)/.installed
SHELL_SCRIPTS = $(shell git grep -lIE '^\#!.*[/ ](ba)?sh$$' -- ':!*.md' ':!*.py' ':!*.rs')

.PHONY: help release run cluster debug test test-rust test-python bench lint format

help: ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

release: ## Build target/release/warren
	cargo build --release --locked

run: release ## Start one node: AMQP on 5672, web UI on 15672
	target/release/warren serve --data-dir data/single

cluster: release ## Start three local nodes, until Ctrl-C
	deploy/local-cluster target/release/warren data/cluster

# One build serves the Rust tests and gives the binary that the other tests start.
debug:
	cargo build --workspace --all-targets --locked

test: test-rust test-python ## Run the tests

test-rust: debug
	cargo test --workspace --locked

test-python: debug $(PYTHON_TOOLS)
	$(VENV)/bin/pytest $(PYTEST_FLAGS)

bench: release $(PYTHON_TOOLS) ## Measure Warren, beside RabbitMQ if ARGS name one (docs/benchmarking.md)
	BROKER_BINARY=target/release/warren PYTHONPATH=tests $(VENV)/bin/python -m bench $(ARGS)

lint: $(PYTHON_TOOLS) ## Check formatting, lints and types
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/shellcheck $(SHELL_SCRIPTS)

format: $(PYTHON_TOOLS) ## Format the Rust and Python code
	cargo fmt --all
	$(VENV)/bin/ruff format

$(PYTHON_TOOLS): tests/requirements.txt
	test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
