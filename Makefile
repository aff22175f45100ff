# A thin layer over CMake. BUILD picks the folder, and CMAKE_FLAGS passes options on.
BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
MAKEFLAGS += --no-print-directory

.PHONY: all demo test bench lint format clean

all:
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS)

test:
	@scripts/install-packages build test
	@$(MAKE) all CMAKE_FLAGS="-DSONDE_TESTS=ON $(CMAKE_FLAGS)"
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
	SONDE=$(abspath $(BUILD))/sonde $(PYTHON) -m pytest -q -n $(JOBS) $(PYTEST_FLAGS)

bench:
	@scripts/install-packages build test bench
	@$(MAKE) all
	SONDE=$(abspath $(BUILD))/sonde $(PYTHON) bench/run.py $(ONLY)

clean:
	rm -rf $(BUILD)
