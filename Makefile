PYTHON ?= python3
BIN := .venv/bin
export GPULAKE_PROGRAMS ?= $(CURDIR)/.programs

.PHONY: demo test test-slow real-node real-trino real-spark real-ui real-prometheus3 real-long lint docs site bench

demo: .venv/installed
	$(BIN)/gpulake demo

# Many tests wait for a server or a timed command, so three workers suit two cores.
PYTEST := $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

test: lint
	$(PYTEST) -m "(seam or not slow) and not real"

test-slow: .venv/installed-dev
	$(PYTEST) -m "slow and not seam and not real"

# As root. The guest asks for no credentials, so it runs in a network namespace that nothing else can reach.
real-node: .venv/installed-dev
	$(BIN)/python -m tests.real.node.build
	unshare --net $(BIN)/pytest -m real tests/real/test_node.py

real-trino: .venv/installed-dev
	$(BIN)/pytest -m real tests/real/test_trino.py

real-spark: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[spark-tests]'
	$(BIN)/pytest -m real tests/test_warehouses.py

real-ui: .venv/installed-dev
	$(BIN)/pytest -m real tests/test_prefect_ui.py

real-prometheus3: .venv/installed-dev
	prometheus --version | grep -q 'version 3'
	$(PYTEST) -m "" tests/tasks/prometheus tests/flows/test_collect*.py tests/flows/test_captures.py \
		tests/tasks/exporter tests/real/test_prometheus3.py

real-long: .venv/installed-dev
	$(PYTEST) -m real tests/flows tests/tasks tests/test_install.py tests/test_serve.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p gpulake
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py

site: .venv/installed-dev
	$(BIN)/python docs/build_site.py build/site

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.samplers
	$(BIN)/python -m benchmarks.collect
	$(BIN)/python -m benchmarks.backtest
	$(BIN)/python -m benchmarks.slowdown
	$(BIN)/python -m benchmarks.decisions
	$(BIN)/python -m benchmarks.secrets
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.advice_loop

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gpulake needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed
