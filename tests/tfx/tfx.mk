# Real TFX, in an environment of its own. Needs Linux on x86-64, and micromamba or conda.
#
# TFX 1.21's wheels need glibc 2.39 and a recent libstdc++. So that an older system will do, the
# environment is a conda-forge Python, which patchelf points at conda-forge's builds of both.

TFX_ENV ?= .venv-tfx
CONDA ?= $(shell command -v micromamba || command -v conda)

tfx_root := $(abspath $(TFX_ENV))/env
tfx_tools := $(abspath $(TFX_ENV))/tools
tfx_glibc := $(tfx_root)/x86_64-conda-linux-gnu/sysroot/lib64
tfx_python := $(tfx_root)/bin/python3.11
tfx_install := $(tfx_tools)/bin/uv pip install --quiet --system-certs --python $(tfx_python)
# A wheel with a search path of its own would find the system's, unless these are loaded first.
tfx_preloaded := libstdc++.so.6 libgcc_s.so.1 libdl.so.2 libpthread.so.0 libresolv.so.2 librt.so.1

.PHONY: tfx bench-tfx

# Runs TFX pipelines and TFDV.
tfx: $(TFX_ENV)/package.stamp
	$(tfx_python) -m pytest tests/tfx 'tests/test_docs.py::test_python_blocks_run[tfx.md]' $(ARGS)

# Times our components and TFX's own. Set BENCH_TAXI_CSV to the folder of its taxi trips.
bench-tfx: $(TFX_ENV)/package.stamp
	PYTHONPATH=examples $(tfx_python) -m benchmarks $(if $(filter tfx/%,$(ARGS)),,tfx) $(ARGS)

$(TFX_ENV)/python.stamp:
	@test -n "$(CONDA)" || { echo "make tfx needs micromamba or conda on the PATH"; exit 1; }
	rm -rf $(tfx_root) $(tfx_tools)
	$(PYTHON) -m venv $(tfx_tools)
	$(tfx_tools)/bin/python -m pip install --quiet 'uv==0.14.*' patchelf
	$(CONDA) create --quiet --yes --prefix $(tfx_root) --override-channels --channel conda-forge \
		python=3.11 pip libstdcxx sysroot_linux-64=2.39
	@# The program may be a hard link into conda's cache, so a copy takes its place.
	cp $(tfx_python) $(tfx_python).new
	$(tfx_tools)/bin/patchelf --set-interpreter $(tfx_glibc)/ld-linux-x86-64.so.2 \
		--force-rpath --set-rpath $(tfx_glibc):$(tfx_root)/lib $(tfx_python).new
	$(tfx_tools)/bin/patchelf $(tfx_preloaded:%=--add-needed %) $(tfx_python).new
	mv $(tfx_python).new $(tfx_python)
	touch $@

$(TFX_ENV)/package.stamp: $(TFX_ENV)/python.stamp $(BUILD_INPUTS)
	$(tfx_install) --python-platform x86_64-manylinux_2_39 --reinstall-package tfxio-lite \
		tfx==1.21.0 pytest fastavro --editable .
	touch $@
