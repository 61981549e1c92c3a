PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export ORT_DISABLE_TELEMETRY := 1

NEWEST_PYTHON ?= python3.14
OLDEST_PYTHON ?= python3.11
# The last Sockeye 1 that was published as a package. For 1.18.115, name a checkout.
SOCKEYE_1 ?= sockeye==1.18.106

.PHONY: demo test test-oldest test-newest test-gpu test-cluster lint bench generate docs upstream ready clients

demo: ready
	$(BIN)/python examples/digits.py

test: ready lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

test-oldest test-newest: test-%: $(VENV)/%/installed
	@$(VENV)/$*/bin/python -m compileall -q src
	OMP_NUM_THREADS=1 $(VENV)/$*/bin/pytest -q -n 2 --dist worksteal $(TESTS)

# These two install nothing. PYTHON must have torch, reglue's other dependencies, pytest and hypothesis.
test-gpu test-cluster: export PYTHONPATH := $(CURDIR)/src
test-gpu test-cluster: PYTHON := $(firstword $(wildcard $(BIN)/python) $(PYTHON))

test-gpu:
	$(PYTHON) -m pytest -q --device gpu tests/gpu tests/operators/test_rows.py tests/hybridize/test_equivalence.py \
		tests/backends/test_cuda_graphs.py $(TESTS)
	$(PYTHON) benchmarks/gpu.py

# It makes network namespaces, for which it needs root and iproute2.
test-cluster:
	$(PYTHON) -m pytest -q -s tests/distributed/cluster.py

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(VENV)/installed
	$(BIN)/python tools/generate.py

docs: $(VENV)/docs-installed
	$(BIN)/python tools/site/build.py

# FILES may name some of its test files, and add options: FILES="test_loss test_gluon -k dense".
upstream: ready
	$(if $(MXNET),,$(error Name a checkout of MXNet 1.9.1: make upstream MXNET=PATH))
	$(BIN)/python tools/upstream/run.py --jobs 2 "$(MXNET)" $(FILES)

bench: ready $(VENV)/mxnet-1.9.1/installed
	$(BIN)/python benchmarks/compare.py --mxnet $(VENV)/mxnet-1.9.1/bin/python
	$(BIN)/python benchmarks/overheads.py
	$(BIN)/torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 benchmarks/two_workers.py

# An editable install has no bytecode, and without it each new process spends a second on `import mxnet`.
ready: $(VENV)/installed
	@$(BIN)/python -m compileall -q src

clients: $(VENV)/clients/installed
	OMP_NUM_THREADS=1 MPLBACKEND=Agg $(VENV)/clients/bin/reglue run -m pytest -q -o pythonpath=clients clients

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $$(grep '^torch==' constraints.txt)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(VENV)/docs-installed: $(VENV)/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[docs]'
	touch $@

# Each floor in pyproject.toml becomes a pin.
$(VENV)/oldest/installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv $(@D)
	sed -nE '/^\[build-system/,/^$$/d; s/.*"([a-z-]+)>=([0-9.]+)[,"].*/\1==\2/p' pyproject.toml > $(@D)/floors.txt
	$(@D)/bin/pip install --quiet --constraint $(@D)/floors.txt --editable '.[test]'
	touch $@

$(VENV)/newest/installed: pyproject.toml
	$(NEWEST_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[test]'
	touch $@

# GluonCV, GluonNLP, GluonTS, d2l and Sockeye bring much with them, so they get an environment of their own.
$(VENV)/clients/installed: pyproject.toml constraints.txt clients/dependencies.txt clients/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $$(grep '^torch==' constraints.txt)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable '.[image]' pytest -r clients/dependencies.txt
	$(@D)/bin/pip install --quiet --no-deps --no-build-isolation -r clients/requirements.txt
	$(@D)/bin/pip install --quiet --no-deps --no-build-isolation --upgrade --target $(@D)/sockeye-1 $(SOCKEYE_1)
	$(@D)/bin/pip install --quiet --no-deps --upgrade --target $(@D)/sockeye-2 sockeye==2.3.24
	touch $@

# The real MXNet cannot be imported with NumPy 1.24 or later, so it gets an environment of its own.
$(VENV)/mxnet-1.9.1/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet mxnet==1.9.1 numpy==1.23.5 scipy
	touch $@
