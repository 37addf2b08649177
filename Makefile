# Needs Rust and a C compiler; the tests also need Python 3.11 or later, and install their packages into $(VENV).

VENV ?= .venv
# The tests mostly wait, so more workers than cores pay off.
PYTEST_FLAGS ?= -n 4 --dist worksteal

# Where .ci/install-tools puts what Debian lacks.
export PATH := $(PATH):$(CURDIR)/.tools/bin

PYTHON_TOOLS := $(VENV)/.installed
SHELL_SCRIPTS = $(shell git grep -lIE '^\#!.*[/ ](ba)?sh$$' -- ':!*.md' ':!*.py' ':!*.rs')

.PHONY: help release run cluster image up down dist debug test test-rust test-python test-deploy chaos bench lint format

help: ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

release: ## Build target/release/warren
	cargo build --release --locked

run: release ## Start one node: AMQP on 5672, web UI on 15672
	target/release/warren serve --data-dir data/single

cluster: release ## Start three local nodes, until Ctrl-C
	deploy/local-cluster target/release/warren data/cluster

image: ## Build the image "warren"; with PREBUILT=1 around a binary built here, pulling nothing
ifdef PREBUILT
	$(MAKE) release
	rm -rf target/image && deploy/image-root target/release/warren target/image
	docker build --target prebuilt -f deploy/Dockerfile -t warren target/image
else
	docker build -f deploy/Dockerfile -t warren .
endif

up: image ## Start three nodes in Docker; with DEMO=1 they admit guest/guest
	@DEMO=$(DEMO) deploy/compose start

down: ## Stop them, and keep their data
	@DEMO= deploy/compose down && DEMO=1 deploy/compose down

dist: release ## Pack the binary, a systemd unit and a sample configuration
	@deploy/dist target/release/warren target/dist

# One build serves the Rust tests and gives the binary that the other tests start.
debug:
	cargo build --workspace --all-targets --locked

test: test-rust test-python ## Run the tests

test-rust: debug
	cargo test --workspace --locked

test-python: debug $(PYTHON_TOOLS)
	$(VENV)/bin/pytest $(PYTEST_FLAGS) --ignore tests/deploy

test-deploy: debug $(PYTHON_TOOLS) ## Test the image, the compose file, the manifests and the archive
	$(VENV)/bin/pytest -n 2 --dist worksteal tests/deploy

chaos: release $(PYTHON_TOOLS) ## Run fault tests, for as long as ARGS say (docs/guarantees.md)
	cargo build --release --locked -p warren-tests --example warren-simulation
	BROKER_BINARY=target/release/warren SIMULATION_BINARY=target/release/examples/warren-simulation \
	  PYTHONPATH=tests $(VENV)/bin/python -m chaos $(or $(ARGS),--minutes 5 --seeds 100)

bench: release $(PYTHON_TOOLS) ## Measure Warren, beside RabbitMQ if ARGS name one (docs/benchmarking.md)
	BROKER_BINARY=target/release/warren PYTHONPATH=tests $(VENV)/bin/python -m bench $(ARGS)

lint: $(PYTHON_TOOLS) ## Check formatting, lints, types and licences
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/shellcheck $(SHELL_SCRIPTS)
	biome ci --error-on-warnings
	cargo deny --locked check bans licenses sources

format: $(PYTHON_TOOLS) ## Format all code
	cargo fmt --all
	$(VENV)/bin/ruff format
	biome check --write

$(PYTHON_TOOLS): tests/requirements.txt
	test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
