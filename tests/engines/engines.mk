# Real Ray and Spark, in an environment of their own. Needs Linux, iproute2 and Java 17.
#
# Both look for a route out, and listen on every address. So they run in a network namespace that
# has only loopback.

ENGINES_VENV ?= .venv-engines
ENGINES_BENCH_VENV ?= .venv-engines-bench

engines_python := $(abspath $(ENGINES_VENV))/bin/python
engines_install = $(@D)/bin/uv pip install --quiet --system-certs --python $(@D)/bin/python $(PINS) \
	--reinstall-package tfxio-lite 'ray[data]==2.61.0'
engines_isolated := RAY_USAGE_STATS_ENABLED=0 $(ISOLATED)

.PHONY: engines bench-engines

# Runs the tests on Ray and Spark.
engines: namespace $(ENGINES_VENV)/package.stamp
	@command -v java >/dev/null || { echo "make engines needs Java 17 on the PATH"; exit 1; }
	PYSPARK_PYTHON=$(engines_python) $(engines_isolated) $(engines_python) -m pytest tests/engines $(ARGS)

# Times RayDataset and Ray's own reader.
bench-engines: namespace $(ENGINES_BENCH_VENV)/package.stamp
	$(engines_isolated) $(ENGINES_BENCH_VENV)/bin/python -m benchmarks ray $(ARGS)

$(ENGINES_VENV)/bin/uv $(ENGINES_BENCH_VENV)/bin/uv: %/bin/uv:
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet 'uv==0.14.*'

$(ENGINES_VENV)/package.stamp: $(BUILD_INPUTS) constraints.txt | $(ENGINES_VENV)/bin/uv
	$(engines_install) pyspark==4.3.0 apache-beam fastavro google-crc32c pytest --editable .
	touch $@

# Ray's own reader of TFRecords needs TensorFlow.
$(ENGINES_BENCH_VENV)/package.stamp: $(BUILD_INPUTS) constraints.txt | $(ENGINES_BENCH_VENV)/bin/uv
	$(engines_install) tensorflow crc32c --editable .
	touch $@
