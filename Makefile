PYTHON ?= python3
DEVICE ?= cpu
ON_GPU := $(filter gpu,$(DEVICE))
CUDA := 13
# Each CUDA has an environment of its own, because JAX's two plugins cannot share one.
OLD_CUDA := $(filter-out 13,$(CUDA))
GPU_VENV := .venv-gpu$(OLD_CUDA)
VENV := $(if $(ON_GPU),$(GPU_VENV),.venv)
BIN := $(VENV)/bin
READY := $(VENV)/.installed
NATIVE := tsallis_sparse/engine/backends/native
ASV := $(BIN)/asv --config $(if $(ON_GPU),asv.gpu.conf.json,asv.conf.json)
ASV_RESULTS := results/asv$(if $(ON_GPU),-gpu)
PYTEST := pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)
MICRO := TSALLIS_BENCH_DEVICE=$(DEVICE) $(if $(filter cpu,$(DEVICE)),JAX_PLATFORMS=cpu) \
	$(BIN)/pytest bench/micro --benchmark-storage=.benchmarks/$(DEVICE) \
	--benchmark-columns=min,median,iqr --benchmark-group-by=fullname $(ARGS)
# kernels and gpu create no environment, so that they work in a plain copy with no network. They use
# one that exists, or that another goal creates. Only a rehearsal may use .venv, whose JAX finds no card.
CREATED := $(if $(filter-out kernels gpu,$(MAKECMDGOALS)),$(READY))
USABLE := $(addsuffix /.installed,$(if $(findstring --device cpu,$(subst =, ,$(ARGS))),.venv) $(GPU_VENV))
OWN_VENV := $(dir $(firstword $(filter $(USABLE),$(CREATED)) $(wildcard $(USABLE))))
OWN_PYTHON := $(if $(OWN_VENV),$(OWN_VENV)bin/python,$(PYTHON))
PIP_NVCC := build/nvcc/nvidia/cu13/bin/nvcc

RANGE ?= HEAD --max-count=10
QUICK := --bench '^counted.(Defaults|Forms|Streamed)' --bench '^speed.Wide' --bench 'Generation.*\(100000\)' \
	--bench "Step.*\(100000?, 'native', 'learned-q'" \
	--bench "Run.(time_prepare|track_temporary).*\(1000000, 'native'"
# Every benchmark at 600 nodes, less the points whose back end, method or η another one runs.
REPEATS := Step.*'(segment|gather)', '(shannon|learned-q)'|Run.*'(segment|gather)'
REPEATS := $(REPEATS)|Accuracy.*(0\.[02],|'25%'.*'(belief|adaptive-q)')
SMALLEST := --bench "^(?!.*($(REPEATS))).*\('?(sbm-)?600'?[,)]"
BASELINE := refs/baselines/$(DEVICE)

.PHONY: test env lint docs bench history smoke baseline compare sanitize study kernels gpu
.PHONY: test-lowest test-newest smoke-asv smoke-micro check-cuda compile-cuda emulate-cuda

# Even with -j, goals run in turn: one needs what another makes, or would disturb its timings.
ifneq ($(filter-out smoke-asv smoke-micro compile-cuda emulate-cuda,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

ifeq ($(filter 12 13,$(CUDA)),)
$(error CUDA must be 12 or 13, not "$(CUDA)")
endif

test: $(READY)
	$(BIN)/python -m compileall -q tsallis_sparse bench
	$(BIN)/$(PYTEST)

# With each dependency at its lower bound in pyproject.toml. PYTHON should be the oldest we support.
test-lowest: .venv-lowest/bin/pip
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)".*/\1==\2/p' pyproject.toml > .venv-lowest/bounds.txt
	$< install --quiet --editable ".[dev]" --constraint .venv-lowest/bounds.txt
	.venv-lowest/bin/$(PYTEST)

# With the newest releases that PYTHON can install.
test-newest: .venv-newest/bin/pip
	$< install --quiet --editable ".[dev]" --upgrade --upgrade-strategy eager
	.venv-newest/bin/$(PYTEST)

.venv-%/bin/pip:
	$(PYTHON) -m venv .venv-$*

env: $(READY)

# pip has no nvcc for CUDA 12, so there the kernels are left to make kernels.
$(READY): pyproject.toml $(wildcard $(addprefix $(NATIVE)/,*.h *.cc *.cu *.txt))
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(if $(ON_GPU),TSALLIS_SPARSE_CUDA=$(if $(OLD_CUDA),0,1)) $(BIN)/pip install --quiet --editable ".[dev$(ON_GPU:gpu=,cuda$(OLD_CUDA))]"
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(READY)
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build --strict

bench: $(READY)
	$(ASV) run --show-stderr $(ARGS)
	$(BIN)/tsallis-sparse report $(ASV_RESULTS) --out runs/bench-$(DEVICE)

# The quick tier on each commit of RANGE that lacks it. One that fails still leaves a page.
history: $(READY)
	$(ASV) run --show-stderr --skip-existing-successful $(QUICK) $(ARGS) "$(RANGE)"; status=$$?; \
	$(BIN)/tsallis-sparse report $(ASV_RESULTS) --out runs/history-$(DEVICE) && exit $$status

# Both suites on their smallest graphs. Nothing is saved, so compiling need not optimize.
smoke: $(READY)
	$(BIN)/python -m compileall -q tsallis_sparse bench
	JAX_DISABLE_MOST_OPTIMIZATIONS=true OPENBLAS_NUM_THREADS=1 \
		$(MAKE) --jobs 2 --output-sync --no-print-directory smoke-asv smoke-micro

# With --python=same, asv would run once for each JAX in its matrix.
smoke-asv:
	TSALLIS_BENCH_SMOKE=1 TSALLIS_BENCH_DEVICE=$(DEVICE) $(if $(ON_GPU),,JAX_PLATFORMS=cpu) \
		$(ASV) run --environment existing --quick --dry-run --show-stderr $(SMALLEST)

smoke-micro:
	$(ASV) check --python=same
	$(MICRO) --benchmark-disable -k "not 100k"

baseline: $(READY)
	$(MICRO) --benchmark-save=baseline
	-git update-ref $(BASELINE) \
		"$$($(BIN)/python -c 'from bench.gate.builds import commit_of; print(commit_of(None))')"

compare: $(READY)
	@ls .benchmarks/$(DEVICE)/*/*.json >/dev/null 2>&1 || { echo "run make baseline first"; exit 2; }
	$(MICRO) --benchmark-compare
	@echo "Those times were taken at different moments, and decide nothing. The gate's verdict:"
	$(BIN)/python -m bench.gate $(BASELINE) --device $(DEVICE) --only step/

sanitize: $(READY)
	$(BIN)/pip install --quiet --no-deps --upgrade --target build/sanitized . \
		-C cmake.define.TSALLIS_SANITIZE=ON
	for isa in portable avx2 avx512; do \
		TSALLIS_SPARSE_ISA=$$isa $(BIN)/python tests/sanitized.py build/sanitized || exit; done

study: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" sh results/study/remake.sh

# The CUDA kernels, checked without a card.
check-cuda: $(READY)
	$(MAKE) --jobs 2 --output-sync --no-print-directory compile-cuda emulate-cuda

# For one family of cards, unless CUDAARCHS names others: each takes as long again.
compile-cuda: $(PIP_NVCC)
	CUDACXX="$(CURDIR)/$(PIP_NVCC)" CUDAARCHS="$${CUDAARCHS:-90-real}" \
		cmake --fresh --log-level=WARNING -S $(NATIVE) -B build/check-cuda -DTSALLIS_CUDA=ON \
		-DCMAKE_BUILD_TYPE=Release -DPython_EXECUTABLE="$(abspath $(BIN))/python"
	MAKEFLAGS= cmake --build build/check-cuda --target _gpu_kernels

emulate-cuda: $(READY)
	$(BIN)/python -m pytest -q -p tests.cuda.emulated tests/cuda/check_card.py tests/engine/test_kernels.py

$(PIP_NVCC): pyproject.toml | $(READY)
	$(BIN)/pip install --quiet --upgrade --target build/nvcc \
		"$$(grep -o 'cuda-toolkit[^"]*' pyproject.toml)"
	touch $@

kernels: $(CREATED)
	cmake --fresh -S $(NATIVE) -B build/kernels -DCMAKE_BUILD_TYPE=Release -DTSALLIS_CUDA=ON \
		-DPython_EXECUTABLE="$$($(OWN_PYTHON) -c 'import sys; print(sys.executable)')"
	cmake --build build/kernels --parallel
	cmake --install build/kernels --prefix .

gpu: $(CREATED) $(filter kernels,$(MAKECMDGOALS))
	$(OWN_PYTHON) -m bench.gpu $(ARGS)
