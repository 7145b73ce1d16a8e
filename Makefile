PYTHON ?= python3
VENV ?= .venv
PINS ?= pins/dev.txt
COMPOSE ?= docker compose
# Test processes. The tests often wait for a child, so one more than the cores keeps two cores busy.
JOBS ?= 3
# Seconds that `make chaos` lets a noisy user's neighbour wait.
LONGEST_WAIT ?= 0.5
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PROTOC_ENV := .tools/protoc
PROTOS := $(wildcard proto/toolcrib/v1/*.proto)

.PHONY: bytecode lowest-env demo support-desk up down test test-slow test-python test-lowest test-containers chaos conformance corpus bench lint lint-console format reference proto proto-check proto-breaking proto-baseline pins clean

demo: $(READY) ## Get rows from a SQLite file, then run the cookbook on a throwaway PostgreSQL.
	$(BIN)/python -m tests.support.demo examples/first_rows.py
	$(BIN)/python -m tests.support.postgres
	$(BIN)/python -m tests.support.demo examples/cookbook.py

support-desk: $(READY) ## Run examples/support_desk on a throwaway PostgreSQL.
	$(BIN)/python -m tests.support.postgres
	$(BIN)/python -m tests.support.demo examples/support_desk/desk.py

up: ## Write secrets to .env, then build and start docker-compose.yml. Needs a Docker engine.
	$(PYTHON) deploy/write_secrets.py .env
	$(COMPOSE) up --build --detach --wait

down: ## Stop what `make up` started. The volumes stay.
	$(COMPOSE) down

test: bytecode ## Run the tests.
	$(BIN)/python -m tests.support.programs initdb pgbouncer mariadbd
	$(BIN)/pytest -q -n $(JOBS) --dist loadfile -m "not slow" $(ARGS)

test-slow: bytecode ## Run those that install, restart, deploy, or follow the manual.
	$(BIN)/python -m tests.support.programs initdb mariadbd mysqld docker-compose kustomize haproxy chromium firefox grpcurl conda-python
	$(BIN)/pytest -q -n $(JOBS) --dist loadfile -m slow $(ARGS)

test-python: ## Run the tests on another interpreter, such as PYTHON=python3.13.
	$(MAKE) --no-print-directory test VENV=.tools/$(notdir $(PYTHON))

# The last OpenAI SDK that takes the oldest httpx2 has no type for sound in a tool's output.
NEEDS_NEWER := tests/client/providers/test_openai.py::test_a_responses_output_carries_files

LOWEST := VENV=.tools/lowest PYTHON=python3.11 PINS=pins/lowest.txt

lowest-env:
	$(MAKE) --no-print-directory bytecode $(LOWEST)

test-lowest: ## Run the tests on the oldest Python and libraries that pyproject.toml allows.
	PYTEST_ADDOPTS="--deselect $(NEEDS_NEWER)" \
		$(MAKE) --no-print-directory test $(LOWEST)

test-containers: bytecode ## Run the tests with PostgreSQL in a container. Needs a Docker engine.
	$(BIN)/python -m tests.support.programs initdb pgbouncer mariadbd mysqld
	TOOLCRIB_TEST_POSTGRES=container $(BIN)/pytest -q $(ARGS)

chaos: bytecode ## Kill workers under load, then run a noisy user beside a quiet one. For Linux.
	$(BIN)/python -m tests.chaos $(ARGS)
	$(BIN)/python -m tests.chaos.neighbour --longest-wait $(LONGEST_WAIT)

conformance: bytecode ## Run the official MCP conformance suite. Installs Node.js 22 if it must.
	$(BIN)/python -m tests.conformance
	$(BIN)/pytest -q tests/client/bridge/official_clients.py tests/workers/toolkits/sources/mcp/everything.py

corpus: bytecode ## Check against the public files in the folder CORPUS.
	$(if $(CORPUS),,$(error Name the folder that holds the files: make corpus CORPUS=DIR))
	$(BIN)/python -m tests.support.programs initdb psql
	$(BIN)/python -m tests.corpus "$(CORPUS)"

bench: $(READY) .tools/toolbox/.ready .tools/fastmcp/.ready ## Measure beside peers. See ARGS=--help.
	$(BIN)/python -m tests.support.programs initdb mariadbd
	$(BIN)/python -m benchmarks.speed $(ARGS)

lint: $(READY) ## Check style, types and import rules.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-console: $(READY) ## Check the console's scripts and styles. ARGS=--write formats them.
	$(BIN)/python -m tests.support.node biome check $(ARGS)

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

reference: $(READY) ## Regenerate the generated parts of docs/reference from the code.
	$(BIN)/python -m tests.support.reference

generate = PATH="$(abspath $(PROTOC_ENV))/bin:$$PATH" python -m grpc_tools.protoc -I proto \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1) $(PROTOS)

proto: $(PROTOC_ENV)/.ready ## Regenerate client/toolcrib/v1 from proto/.
	$(call generate,client)

proto-check: proto-breaking $(PROTOC_ENV)/.ready ## Lint proto/, and fail if the generated code is stale.
	$(BIN)/buf lint proto
	$(BIN)/buf format --diff --exit-code proto
	rm -rf .tools/generated && mkdir -p .tools/generated
	$(call generate,.tools/generated)
	diff -r -x __init__.py -x __pycache__ .tools/generated/toolcrib/v1 client/toolcrib/v1

proto-breaking: $(READY) ## Fail if proto/ would break a client or a worker of the last release.
	$(BIN)/buf breaking proto --against pins/protocol.binpb

proto-baseline: proto-breaking ## At a release: hold later changes to proto/ as it is now.
	$(BIN)/buf build proto --exclude-source-info --output pins/protocol.binpb

compile = $(BIN)/uv pip compile --quiet --python-version 3.11 --no-header --no-annotate \
	--all-extras pyproject.toml

# Each floor is held exactly, so one that another library forces higher fails to resolve.
pins: ## Pin what pyproject.toml declares. Pass ARGS=--upgrade to move to newer releases.
	$(compile) --universal --group dev --output-file pins/dev.txt $(ARGS)
	mkdir -p .tools
	$(compile) --resolution lowest-direct --no-deps > .tools/floors.txt
	$(compile) --constraint .tools/floors.txt --group dev --output-file pins/lowest.txt $(ARGS)

clean:
	rm -rf $(VENV) .tools dist

# The tests start hundreds of processes. One that is sandboxed, or that runs with
# PYTHONDONTWRITEBYTECODE, would compile every module again.
bytecode: $(READY)
	$(BIN)/python -m compileall -q client server workers

$(READY): pyproject.toml $(PINS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint $(PINS) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r $(PINS) -e .
	touch $@

$(PROTOC_ENV)/.ready: pins/proto.txt
	$(PYTHON) -m venv --clear $(PROTOC_ENV)
	$(PROTOC_ENV)/bin/python -m pip install --quiet -r pins/proto.txt
	touch $@

.tools/toolbox/.ready .tools/fastmcp/.ready: .tools/%/.ready: pins/%.txt | $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .tools/$*
	$(BIN)/uv pip install --quiet --python .tools/$*/bin/python -r $<
	touch $@
