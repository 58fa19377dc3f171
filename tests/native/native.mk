# The C++ core without Python: fuzzed, and replayed under sanitizers and on ARM.

FUZZ_TARGETS ?= framing example sequence_example example_list fields tensors csv_rows avro \
	parquet_pages png_filters
FUZZ_SECONDS ?= 600
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CLANG ?= clang++
ARM_CXX ?= aarch64-linux-gnu-g++

CORE := $(filter-out tfxio_lite/_native/bindings/%,$(filter %.cc,$(NATIVE)))
NATIVE_TESTS := $(wildcard tests/native/*.cc tests/native/*.h)
SEEDS := build/native/seeds
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -DTFXIO_EXACT_BUFFERS

compile_fuzz := $(CLANG) $(SANITIZE) -fsanitize=fuzzer
compile_sanitize := $(CXX) $(SANITIZE)
compile_tsan := $(CXX) -fsanitize=thread
# The first finds the CRC instructions at run time, as on Linux; the second assumes them, as on macOS.
compile_arm := $(ARM_CXX) -static
compile_arm-crc := $(ARM_CXX) -static -march=armv8-a+crc

programs = $(FUZZ_TARGETS:%=build/native/$(1)/%)

define VARIANT
build/native/$(1)/%.o: %.cc $(filter %.h,$(NATIVE) $(NATIVE_TESTS))
	@mkdir -p $$(@D)
	@$(compile_$(1)) -std=c++17 -g -O1 -Itfxio_lite/_native -c $$< -o $$@
$(call programs,$(1)): build/native/$(1)/%: build/native/$(1)/tests/native/fuzz_%.o \
		$(patsubst %.cc,build/native/$(1)/%.o,$(CORE) $(2))
	@$(compile_$(1)) -pthread $$^ -o $$@
endef
$(eval $(call VARIANT,fuzz))
$(foreach name,sanitize tsan arm arm-crc,$(eval $(call VARIANT,$(name),tests/native/replay.cc)))

# It has its own main(), and starts its own threads.
build/native/sanitize/test_kernels build/native/tsan/test_kernels: build/native/%/test_kernels: \
		build/native/%/tests/native/test_kernels.o $(addprefix build/native/%/,$(CORE:.cc=.o))
	@$(compile_$*) -pthread $^ -o $@

$(SEEDS): tests/native/seeds.py | $(VENV)/requirements.stamp
	PYTHONPATH=tests $(BIN)/python $< $@
	touch $@

.PHONY: fuzz sanitize tsan arm

fuzz: $(SEEDS) $(call programs,fuzz)
	set -e; for program in $(call programs,fuzz); do mkdir -p $$program-corpus; \
	  $$program -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=10 \
	    -artifact_prefix=$$program- $$program-corpus $(SEEDS); done

# The top Makefile runs one step at a time, so these two have another make compile in parallel.
sanitize: REPLAY := 300 1
tsan: REPLAY := 100 4
sanitize tsan: $(SEEDS)
	@$(MAKE) --no-print-directory -s -j$(JOBS) -f tests/native/native.mk NATIVE="$(NATIVE)" \
	  $(call programs,$@) build/native/$@/test_kernels
	set -e; for program in $(call programs,$@); do $$program $(SEEDS) $(REPLAY); done
	build/native/$@/test_kernels

arm: $(SEEDS) $(call programs,arm) $(call programs,arm-crc)
	set -e; for program in $(filter-out $(SEEDS),$^); do qemu-aarch64 $$program $(SEEDS) 100 1; done
