# Needs Python 3.10 or later, make and a C++17 compiler. Everything else comes from pip.
#
#   make demo                         train a small model
#   make test [TORCH=1] [ARGS=...]    run the tests; TORCH=1 adds PyTorch, JAX and trainers
#   make slow [TORCH=1] [ARGS=...]    run the rest: long sweeps, kills, leaks, several workers
#   make lint                         check style, types, imports and compiler warnings
#   make docs                         build the manual into build/site
#   make bench [ARGS=...]             run the benchmarks; see benchmarks/README.md
#
# Rarer targets are described where they are defined: below, and in the files included at the end.

PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
DOCS_VENV ?= .venv-docs
BIN := $(abspath $(VENV))/bin

# Without cached bytecode, TensorFlow and Beam start several times slower.
unexport PYTHONDONTWRITEBYTECODE

# The pins were resolved on Python 3.11, and some have no release for other versions.
# There, pip picks the versions itself.
PINS := $(shell $(PYTHON) -c 'import sys; sys.version_info[:2] == (3, 11) and print("-c constraints.txt")')

NATIVE := $(shell find tfxio_lite/_native -name "*.cc" -o -name "*.h")
BUILD_INPUTS := $(NATIVE) CMakeLists.txt pyproject.toml
DEV := $(VENV)/package.stamp $(if $(filter 1,$(TORCH)),$(VENV)/torch.stamp)

# Builds use the environment's own cmake, ninja and nanobind.
BUILD_PIP := PATH="$(BIN):$$PATH" $(BIN)/python -m pip
BUILD_FLAGS := --quiet --no-deps --no-build-isolation

PARALLEL ?= --numprocesses auto --maxprocesses 4 --dist worksteal

# Runs a command in a network namespace that has only loopback.
ISOLATED := unshare --net $(if $(filter 0,$(shell id -u)),,--map-root-user) \
	sh -ec 'PATH="$$PATH:/usr/sbin" ip link set lo up; exec "$$@"' sh

.PHONY: demo test slow lint docs bench tfds heavy portable namespace
.NOTPARALLEL:

demo: $(DEMO_VENV)/package.stamp
	$(DEMO_VENV)/bin/python examples/quickstart.py

test: $(DEV)
	$(BIN)/python -m pytest $(PARALLEL) -m 'not slow and not heavy' $(ARGS)

slow: $(DEV)
	$(BIN)/python -m pytest $(PARALLEL) -m 'slow and not heavy' $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --cache-dir build/import-linter
	$(BIN)/clang-format --dry-run --Werror $(NATIVE) $(NATIVE_TESTS)
	$(BUILD_PIP) wheel $(BUILD_FLAGS) --wheel-dir build/lint -Ccmake.define.TFXIO_WERROR=ON .

docs: $(DOCS_VENV)/requirements.stamp
	NO_MKDOCS_2_WARNING=1 $(DOCS_VENV)/bin/mkdocs build --strict

# tensorflow-datasets looks for a cloud, so its suite runs in a network namespace.
BENCH_TFDS := $(filter tfds tfds/%,$(ARGS))
bench: $(DEV) $(if $(BENCH_TFDS),namespace $(VENV)/tfds.stamp)
	$(if $(BENCH_TFDS),$(ISOLATED)) $(BIN)/python -m benchmarks $(ARGS)

# Compares with tensorflow-datasets, likewise in a namespace. Needs unshare and ip.
tfds: namespace $(DEV) $(VENV)/tfds.stamp
	$(ISOLATED) $(BIN)/python -m pytest tests/tfds $(ARGS)

# Runs the tests that take gigabytes or minutes.
heavy: $(DEV)
	$(BIN)/python -m pytest -m heavy $(ARGS)

# Runs the wheel on Beam's PortableRunner. Needs unshare and ip.
portable: $(DEV)
	rm -rf build/portable
	$(BUILD_PIP) wheel $(BUILD_FLAGS) --wheel-dir build/portable .
	TFXIO_WHEELS=build/portable $(BIN)/python -m pytest -m heavy tests/frameworks/test_beam_portable.py

namespace:
	@$(ISOLATED) true || { echo "This runs only in a network namespace, and none could be made:" \
		"that takes unshare, ip (iproute2), and root or user namespaces"; exit 1; }

# The pip of early Python 3.10 and 3.11 releases lacks the -C option.
$(VENV)/pyvenv.cfg $(DEMO_VENV)/pyvenv.cfg $(DOCS_VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=23.1'

$(DEMO_VENV)/package.stamp: $(BUILD_INPUTS) constraints.txt | $(DEMO_VENV)/pyvenv.cfg
	$(DEMO_VENV)/bin/python -m pip install --quiet $(PINS) --editable '.[tensorflow]'
	touch $@

$(DOCS_VENV)/requirements.stamp: docs/site/requirements.txt | $(DOCS_VENV)/pyvenv.cfg
	$(DOCS_VENV)/bin/python -m pip install --quiet -r $<
	touch $@

$(VENV)/requirements.stamp: $(wildcard requirements-*.txt) constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet $(PINS) -r requirements-dev.txt
	touch $@

$(VENV)/torch.stamp: $(VENV)/requirements.stamp
	$(BIN)/python -m pip install --quiet $(PINS) jax==0.10.2 torch==2.13.0 torchdata==0.11.0 lightning==2.6.6 \
		accelerate==1.16.0 transformers==5.27.1
	touch $@

$(VENV)/tfds.stamp: $(VENV)/requirements.stamp
	$(BIN)/python -m pip install --quiet $(PINS) tensorflow-datasets==4.9.10 importlib_resources
	touch $@

$(VENV)/package.stamp: $(BUILD_INPUTS) $(VENV)/requirements.stamp
	$(BUILD_PIP) install $(BUILD_FLAGS) --editable .
	touch $@

# The C++ core's tests, without Python:
#   make sanitize                   under ASan and UBSan
#   make tsan                       on threads, under ThreadSanitizer
#   make arm                        on ARM; needs g++-aarch64-linux-gnu and qemu-user
#   make fuzz [FUZZ_SECONDS=600]    fuzz each parser; needs clang with libFuzzer
include tests/native/native.mk

#   make compat                     run test and slow on Python 3.10 and 3.13, and on the oldest and
#                                   newest dependencies; compat-oldest and so on run one of these
#   make installs                   run the manual's ways to install and `make demo`, and try each
include tests/install/install.mk

include tests/tfx/tfx.mk
include tests/engines/engines.mk
