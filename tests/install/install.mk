# Other Pythons, other versions of the dependencies, and other ways to install.

PYTHON_3.10 ?= python3.10
PYTHON_3.13 ?= python3.13

COMPAT := oldest newest py3.10 py3.13

# The oldest Python and the lower bounds of pyproject.toml, pyarrow 18 among them. No tfx-bsl.
python_oldest := $(PYTHON_3.10)
needs_oldest := -c build/lower-bounds.txt -r requirements-test.txt 'apache-beam[dask]'
# Beam and tfx-bsl hold pyarrow and TensorFlow back, so this has neither.
python_newest := $(PYTHON)
needs_newest := -r requirements-test.txt
python_py3.10 := $(PYTHON_3.10)
needs_py3.10 := -r requirements-dev.txt
python_py3.13 := $(PYTHON_3.13)
needs_py3.13 := -r requirements-dev.txt

.PHONY: compat $(COMPAT:%=compat-%) installs wheel

compat: $(COMPAT:%=compat-%)

$(COMPAT:%=compat-%): compat-%: build/lower-bounds.txt
	$(python_$*) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --upgrade pip
	.venv-$*/bin/python -m pip install --quiet --upgrade $(needs_$*) --editable .
	.venv-$*/bin/python -m pip freeze | grep -iE '^(pyarrow|numpy|tensorflow|apache.beam|tfx.bsl)=='
	.venv-$*/bin/python -m pytest $(PARALLEL) $(ARGS)

build/lower-bounds.txt: pyproject.toml
	mkdir -p build
	$(PYTHON) tests/install/lower_bounds.py > $@

installs:
	tests/install/check.sh $(PYTHON)

# A manylinux wheel, made without Docker. Needs Linux on x86-64, and micromamba or conda.
#
# A wheel may need any version of glibc and libstdc++ up to those that it was built with, so the
# compiler and both libraries are old ones from conda-forge.

WHEEL_ENV ?= .venv-wheel
CONDA ?= $(shell command -v micromamba || command -v conda)

wheel_root := $(abspath $(WHEEL_ENV))
wheel_tools := $(wheel_root)/tools/bin
wheel_create := $(CONDA) create --quiet --yes --override-channels --channel conda-forge --prefix

wheel: $(WHEEL_ENV)/tools.stamp
	rm -rf build/wheel dist/*manylinux*.whl
	CXX=$(wheel_root)/gcc/bin/x86_64-conda-linux-gnu-g++ \
		$(wheel_tools)/uv build --quiet --system-certs --python $(PYTHON) --out-dir build/wheel
	PATH="$(wheel_tools):$$PATH" auditwheel repair --plat manylinux_2_28_x86_64 --only-plat \
		--wheel-dir dist build/wheel/*.whl
	$(wheel_tools)/abi3audit --strict dist/*manylinux*.whl
	tests/install/try_wheel.sh $(wheel_tools)/uv $(CURDIR)/dist/*manylinux*.whl $(wheel_tools)/python \
		$(wheel_root)/3.10/bin/python $(wheel_root)/3.14/bin/python

$(WHEEL_ENV)/tools.stamp:
	@test -n "$(CONDA)" || { echo "make wheel needs micromamba or conda on the PATH"; exit 1; }
	rm -rf $(addprefix $(wheel_root)/,tools gcc 3.10 3.14)
	$(PYTHON) -m venv $(wheel_root)/tools
	$(wheel_tools)/python -m pip install --quiet 'uv==0.14.*' abi3audit auditwheel patchelf
	$(wheel_create) $(wheel_root)/gcc gxx_impl_linux-64=10 'libstdcxx-ng<12' sysroot_linux-64=2.28
	@# As it comes, this compiler has the module look for libraries in the compiler's own folder.
	sed -i 's/%{!static:-rpath [^}]*}//' $(wheel_root)/gcc/lib/gcc/*/*/specs
	$(wheel_create) $(wheel_root)/3.10 python=3.10
	$(wheel_create) $(wheel_root)/3.14 python=3.14
	touch $@
