PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CORPORA ?= build/corpora
SHAPE_ROWS ?= 200000
PROTO := proto/shortlist/v1/shortlist.proto
# The tests that every device must pass, and those that shards on Ray must.
ARITHMETIC := tests/strategies tests/index $(addprefix tests/service/test_,search.py curation.py insights.py)
ON_RAY := $(addprefix tests/,strategies/test_conformance.py service/test_search.py service/test_curation.py)
# Three workers keep two cores busy. Their idle threads must not spin, and the many servers that
# they start should not each compile the source.
PARALLEL := OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/pytest --numprocesses 3 --dist worksteal
# Without these variables, the peers get the values that the server chooses for itself.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

.PHONY: demo test lint docs test-system test-soak test-gpu test-ray bench bench-ray bench-curation bench-labels proto

demo: $(VENV)/installed
	$(BIN)/shortlist demo

test: lint
	$(PARALLEL)

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python proto/stamp.py check

docs: $(VENV)/installed-test
	$(BIN)/pdoc --docformat google --output-directory build/api shortlist shortlist.torch shortlist.study
	@echo "The API reference is in build/api/index.html"

# Needs git, cc, unshare, grpcurl, kustomize, docker-compose and chromium on PATH.
test-system: $(VENV)/installed-test
	$(BIN)/pytest -m system

# 200 kills, then 32 clients for five minutes.
test-soak: $(VENV)/installed-test
	$(BIN)/pytest -s -m soak

ISOLATED := tests/support/isolated

# Left out: those on shards in the tests' own process, and one sized for a single index.
test-ray: $(VENV)/installed-ray
	$(ISOLATED) $(BIN)/pytest --ray -k 'not three and not searched_on_ivf' $(ON_RAY) tests/ray

bench-ray: $(VENV)/installed-ray $(CORPORA)/text1m.npz
	PYTHONPATH=tests $(ISOLATED) $(BENCH) bench/sharding.py $(CORPORA)

# These two use the packages of $(PYTHON) as they are, so they need no network, and no FAISS.
AS_INSTALLED := PYTHONPATH=$(CURDIR)/client:$(CURDIR)/index:$(CURDIR)/server:$$PYTHONPATH $(PYTHON)

test-gpu:
	SHORTLIST_DEVICE=cuda $(AS_INSTALLED) -m pytest $(ARITHMETIC)

ifeq ($(DEVICE),cuda)
bench:
	$(AS_INSTALLED) bench/run.py --device cuda
else
bench: $(VENV)/installed-bench $(CORPORA)/text1m.npz
	$(BENCH) bench/run.py --corpora $(CORPORA) --shape-rows $(SHAPE_ROWS) $(PARTS)
endif

bench-curation: $(VENV)/installed-bench $(CORPORA)/text1m.npz
	$(BENCH) bench/curation.py $(CORPORA)

bench-labels: $(VENV)/installed-test $(CORPORA)/text1m.npz
	$(BIN)/python bench/labels.py $(CORPORA) build/studies
	$(BIN)/python bench/tutorial.py build/studies/tutorial

$(CORPORA)/text1m.npz: | $(VENV)/installed
	$(BIN)/pip install -c constraints.txt transformers
	$(BIN)/python bench/corpora.py $(CORPORA) $(if $(BANKING77),--banking77 $(BANKING77))

# Code from this old generator loads on every protobuf that we allow. It needs Python 3.11.
proto:
	$(PYTHON) -m venv build/protoc
	build/protoc/bin/pip install -q grpcio-tools==1.49.1 'setuptools<80'
	build/protoc/bin/python -m grpc_tools.protoc -Iproto --python_out=client --pyi_out=client $(PROTO)
	$(PYTHON) proto/stamp.py write

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[test]'
	touch $@

$(VENV)/installed-bench: $(VENV)/installed-test
	$(BIN)/pip install -q -c constraints.txt modAL-python semhash
	touch $@

$(VENV)/installed-ray: $(VENV)/installed-test
	$(BIN)/pip install -q -c constraints.txt -e '.[ray]'
	touch $@
