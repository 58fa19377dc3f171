# Needs Python 3.10 or later, make and a C++17 compiler. Everything else comes from pip.
#
#   make demo                         train a small model, in .venv-demo
#   make test [TORCH=1] [ARGS=...]    run the tests, in .venv; TORCH=1 installs PyTorch too
#   make lint                         check style, types and compiler warnings
#   make bench [ARGS=...]             run the benchmarks

PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
BIN := $(abspath $(VENV))/bin

# Without cached bytecode, TensorFlow and Beam start several times slower.
unexport PYTHONDONTWRITEBYTECODE

# The pins were resolved on Python 3.11, and some have no release for other versions.
# There, pip picks the versions itself.
PINS := $(shell $(PYTHON) -c 'import sys; sys.version_info[:2] == (3, 11) and print("-c constraints.txt")')

NATIVE := $(wildcard tfxio_lite/_native/*.cc tfxio_lite/_native/*.h)
BUILD_INPUTS := $(NATIVE) CMakeLists.txt pyproject.toml
DEV := $(VENV)/package.stamp $(if $(filter 1,$(TORCH)),$(VENV)/torch.stamp)

# Builds use the environment's own cmake, ninja and nanobind.
BUILD_PIP := PATH="$(BIN):$$PATH" $(BIN)/python -m pip
BUILD_FLAGS := --quiet --no-deps --no-build-isolation

.PHONY: demo test lint bench
.NOTPARALLEL:

demo: $(DEMO_VENV)/package.stamp
	$(DEMO_VENV)/bin/python examples/quickstart.py

test: $(DEV)
	$(BIN)/python -m pytest $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BUILD_PIP) wheel $(BUILD_FLAGS) --wheel-dir build/lint -Ccmake.define.TFXIO_WERROR=ON .

bench: $(DEV)
	$(BIN)/python -m benchmarks $(ARGS)

# The pip of early Python 3.10 and 3.11 releases lacks the -C option.
$(VENV)/pyvenv.cfg $(DEMO_VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=23.1'

$(DEMO_VENV)/package.stamp: $(BUILD_INPUTS) constraints.txt | $(DEMO_VENV)/pyvenv.cfg
	$(DEMO_VENV)/bin/python -m pip install --quiet $(PINS) --editable '.[tensorflow]'
	touch $@

$(VENV)/requirements.stamp: requirements-dev.txt constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet $(PINS) -r requirements-dev.txt
	touch $@

$(VENV)/torch.stamp: $(VENV)/requirements.stamp
	$(BIN)/python -m pip install --quiet $(PINS) torch==2.13.0
	touch $@

$(VENV)/package.stamp: $(BUILD_INPUTS) $(VENV)/requirements.stamp
	$(BUILD_PIP) install $(BUILD_FLAGS) --editable .
	touch $@
