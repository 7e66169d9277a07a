PYTHON ?= python3
DEVICE ?= cpu
BIN := .venv/bin
READY := .venv/.installed
NATIVE := tsallis_sparse/ops/native
ASV := $(BIN)/asv --config $(if $(filter gpu,$(DEVICE)),asv.gpu.conf.json,asv.conf.json)
ASV_RESULTS := results/asv$(if $(filter gpu,$(DEVICE)),-gpu)
MICRO := TSALLIS_BENCH_DEVICE=$(DEVICE) $(if $(filter cpu,$(DEVICE)),JAX_PLATFORMS=cpu) \
	$(BIN)/pytest bench/micro --benchmark-storage=.benchmarks/$(DEVICE) \
	--benchmark-columns=min,median,iqr --benchmark-group-by=fullname $(ARGS)
# These targets create no environment, so that they work in a plain copy with no network.
OWN_PYTHON := $(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON))

.PHONY: test lint bench smoke baseline compare sanitize study kernels gpu

test: $(READY)
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

$(READY): pyproject.toml $(wildcard $(addprefix $(NATIVE)/,*.h *.cc *.cu *.txt))
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(ASV) run --show-stderr $(ARGS)
	$(BIN)/tsallis-sparse report $(ASV_RESULTS) --out runs/bench-$(DEVICE)

# Both suites on their smallest graphs. Nothing is saved.
smoke: $(READY)
	$(ASV) check --python=same
	$(ASV) run --python=same --quick --dry-run --show-stderr --bench '\(600[,)]'
	$(MICRO) --benchmark-disable

baseline: $(READY)
	$(MICRO) --benchmark-save=baseline

compare: $(READY)
	@ls .benchmarks/$(DEVICE)/*/*.json >/dev/null 2>&1 || { echo "run make baseline first"; exit 2; }
	$(MICRO) --benchmark-compare

sanitize: $(READY)
	$(BIN)/pip install --quiet --no-deps --upgrade --target build/sanitized . \
		-C cmake.define.TSALLIS_SANITIZE=ON
	for isa in portable avx2 avx512; do \
		TSALLIS_SPARSE_ISA=$$isa $(BIN)/python tests/sanitized.py build/sanitized || exit; done

study: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" sh results/study/remake.sh

kernels:
	cmake -S $(NATIVE) -B build/kernels -DCMAKE_BUILD_TYPE=Release -DTSALLIS_CUDA=ON \
		-DPython_EXECUTABLE="$$($(OWN_PYTHON) -c 'import sys; print(sys.executable)')"
	cmake --build build/kernels --parallel
	cmake --install build/kernels --prefix .

gpu:
	$(OWN_PYTHON) -m bench.gpu $(ARGS)
