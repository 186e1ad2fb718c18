# Each target installs what it needs, under .venv and .tools. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
SERVERS := .tools/python-servers/installed .tools/python-robonix/installed .tools/node-servers/installed
STUBS := planrun/_robonix/stubs
protoc = "$(BIN)/python" -m grpc_tools.protoc -Iproto --python_out=$(1) --pyi_out=$(1) proto/$(STUBS)/*.proto
export PATH := $(BIN):$(PATH):$(CURDIR)/.tools/python-servers/bin

.PHONY: demo test lint bench stubs

demo: .venv/planrun.installed .tools/python-servers/installed
	@mkdir -p .tools/demo
	"$(BIN)/planrun" run examples/report.yaml --mcp examples/mcp.json --workspace .tools/demo --input "repo=$(CURDIR)"

test: .venv/test.installed $(SERVERS)
	"$(BIN)/pytest" -n 3 $(ARGS)

lint: .venv/lint.installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	@rm -rf .tools/stubs && mkdir -p .tools/stubs
	$(call protoc,.tools/stubs)
	@diff -r -x __init__.py -x __pycache__ .tools/stubs/$(STUBS) src/$(STUBS) || { echo "The stubs are stale: make stubs"; exit 1; }

stubs: .venv/lint.installed
	$(call protoc,src)

bench: .venv/bench.installed
	"$(BIN)/python" -m benchmarks $(ARGS)

.venv/pip.installed:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "planrun needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet 'pip>=25.1'
	@touch $@

.venv/planrun.installed: .venv/pip.installed pyproject.toml
	"$(BIN)/python" -m pip install --quiet --editable .
	@touch $@

.venv/%.installed: .venv/planrun.installed
	"$(BIN)/python" -m pip install --quiet --group $*
	@touch $@

.tools/python-%/installed: .venv/pip.installed pyproject.toml
	$(PYTHON) -m venv --without-pip $(@D)
	"$(BIN)/python" -m pip --python $(@D)/bin/python install --quiet --group $*
	@touch $@

# Without npm, the tests that need this server are skipped, and say so.
.tools/node-servers/installed:
	@mkdir -p $(@D)
	if command -v npm >/dev/null; then \
		npm install --prefix $(@D) --silent --no-audit --no-fund @modelcontextprotocol/server-filesystem && touch $@; \
	fi
