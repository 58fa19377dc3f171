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

.PHONY: compat $(COMPAT:%=compat-%) installs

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
