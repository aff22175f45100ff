# A thin layer over CMake. BUILD picks the folder, and CMAKE_FLAGS passes options on.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
MAKEFLAGS += --no-print-directory

.PHONY: all demo test bench lint format install uninstall package clean

all:
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS)

demo:
	@scripts/install-packages build
	@$(MAKE) all
	$(CC) -O2 -g -Iinclude examples/demo.c -o $(BUILD)/demo
	$(BUILD)/sonde record -o $(BUILD)/demo.sonde -- $(BUILD)/demo
	$(BUILD)/sonde view $(BUILD)/demo.sonde

test:
	@scripts/install-packages build test
	@$(MAKE) node_modules all CMAKE_FLAGS="-DSONDE_TESTS=ON $(CMAKE_FLAGS)"
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
	SONDE=$(abspath $(BUILD))/sonde $(PYTHON) -m pytest -q -n $(JOBS) $(PYTEST_FLAGS)

bench:
	@scripts/install-packages build test bench
	@$(MAKE) node_modules all
	SONDE=$(abspath $(BUILD))/sonde $(PYTHON) bench/run.py $(ONLY)

lint:
	@scripts/install-packages build test lint
	@$(MAKE) node_modules all CMAKE_FLAGS="-DSONDE_TESTS=ON $(CMAKE_FLAGS)"
	scripts/lint $(BUILD)

format:
	git ls-files '*.c' '*.h' '*.cpp' | xargs clang-format-22 -i

node_modules: package-lock.json
	npm ci --no-audit --no-fund --ignore-scripts
	@touch $@

install: all
	DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"

uninstall:
	cd "$(DESTDIR)$(PREFIX)" && rm -rf bin/sonde include/sonde.h lib/sonde share/doc/sonde share/cmake/Sonde \
		share/pkgconfig/sonde.pc share/man/man1/sonde.1 share/bash-completion/completions/sonde \
		share/zsh/*/_sonde

package:
	@scripts/install-packages build package
	@$(MAKE) all
	cd $(BUILD) && cpack -D CPACK_DEBIAN_PACKAGE_DEPENDS="$$($(CURDIR)/scripts/loaded-packages)"

clean:
	rm -rf $(BUILD)
