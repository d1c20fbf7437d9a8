# The everyday commands. CMake does the building.
#
#   make            build build/quern and build/libquern.so
#   make run        install what is missing, build, download MODEL and chat with it
#   make test       install what is missing, build and run the tests
#   make check-all  the slow checks: sanitize, test-arm64, test-shaders, test-cross, fuzz and races
#   make install    install the program and the library under PREFIX
#   make package    build a .deb and a tarball in build/package
#   make wheel      build the Python package, with the program in it, in build/package
#   make sanitize   run the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer
#   make fuzz       fuzz each parser in that build for FUZZ_SECONDS, or else briefly from a fixed seed
#   make races      run the thread pool's, engine's, server's and library's C++ tests under ThreadSanitizer
#   make arm64      cross-build build/arm64/quern, on Debian
#   make test-arm64 run that build's kernels and tiny models under QEMU, beside the native build
#   make macos      cross-build the program and the library for Apple silicon, with an archive, in build/macos
#   make windows    the same for x86-64 Windows, in build/windows
#   make test-cross run the Windows build under Wine, and inspect the macOS one
#   make test-shaders  run all the GPU tests on Vulkan's software driver, and on an emulated Metal
#   make shaders    compile the Slang shaders again, after a change to them or their arguments
#   make gpu-emulated  build build/gpu-emulated/quern, whose GPU is an emulator
#   make gpu-check  build build/gpu-check, a folder that tests and times a real GPU
#   make bench      time the files that bench/table.txt names, in MODELS, beside the PEERS
#   make lint       run the formatters' checks and the linters
#   make format     reformat the sources
#   make setup      only install what the build needs

# OWNER/REPO[:QUANT] on the hub, or the path of a GGUF file or checkpoint folder.
MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
# More flags for `quern run` and for CMake.
ARGS ?=
CMAKE_FLAGS ?=
BUILD ?= build
PREFIX ?= /usr/local
FUZZ_SECONDS ?=
# For `make bench`: a folder, and the flags of bench/compare.py that say where the other engines are.
MODELS ?= .
PEERS ?=

# Outside the tree, so that a fresh clone finds them ready.
QUERN_DEV_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/quern-dev
export QUERN_DEV_CACHE
PYTHON := $(QUERN_DEV_CACHE)/venv/bin/python
CTEST := ctest --output-on-failure --no-tests=error --timeout 600 -j 2 --test-dir

.PHONY: all run test check-all install package wheel sanitize fuzz races arm64 test-arm64 macos windows test-cross test-shaders shaders gpu-emulated gpu-check bench lint format setup clean
.NOTPARALLEL:

all: $(if $(filter Darwin,$(shell uname)),setup)
	@scripts/build.sh $(BUILD) product $(CMAKE_FLAGS)

setup:
	@scripts/setup.sh build

run: setup all
	@$(BUILD)/quern run $(if $(wildcard $(MODEL)),-m,-hf) "$(MODEL)" $(ARGS)

test:
	@scripts/setup.sh test
	@scripts/build.sh $(BUILD) all -DQUERN_TESTS=ON $(CMAKE_FLAGS)
	$(CTEST) $(BUILD)
	QUERN_BUILD=$(BUILD) $(PYTHON) -m pytest -q -rs -m 'not arm64 and not shaders and not cross'

# This also lints the code that only Arm, macOS or Windows compiles.
check-all: sanitize test-arm64 test-shaders test-cross fuzz races
	@scripts/setup.sh lint
	$(PYTHON) scripts/tidy.py $(BUILD)/arm64 src/backends/cpu/isa/i8mm.cpp src/backends/cpu/isa/sme.cpp \
	  src/backends/cpu/isa/detect.cpp --cache $(QUERN_DEV_CACHE)/tidy
	$(PYTHON) scripts/tidy.py $(BUILD)/macos src/base/os/posix --zig --cache $(QUERN_DEV_CACHE)/tidy
	$(PYTHON) scripts/tidy.py $(BUILD)/windows src/base/os/windows src/cli/chat/windows --zig --cache $(QUERN_DEV_CACHE)/tidy

# Only root can renew the loader's list of libraries.
install: setup all
	cmake --install $(BUILD) --prefix "$(abspath $(PREFIX))"
	@[ -n "$(DESTDIR)" ] || [ "$$(id -u)" != 0 ] || ldconfig

package: setup all
	@scripts/setup.sh package
	@scripts/package.sh $(BUILD)

wheel: setup all
	@scripts/setup.sh wheel
	QUERN_BUILD=$(BUILD) $(PYTHON) -m pip wheel --quiet --disable-pip-version-check --no-deps -w $(BUILD)/package .
	@ls $(BUILD)/package/*.whl

sanitize:
	@scripts/setup.sh test
	@scripts/build.sh $(BUILD)/sanitize unit_tests -DQUERN_TESTS=ON -DQUERN_SANITIZE=ON $(CMAKE_FLAGS)
	$(CTEST) $(BUILD)/sanitize

fuzz:
	@scripts/setup.sh test
	@scripts/build.sh $(BUILD)/sanitize fuzzers -DQUERN_TESTS=ON -DQUERN_SANITIZE=ON $(CMAKE_FLAGS)
	@scripts/fuzz.sh $(BUILD)/sanitize $(FUZZ_SECONDS)

races:
	@scripts/setup.sh test
	@scripts/build.sh $(BUILD)/races threaded_tests -DQUERN_TESTS=ON -DQUERN_SANITIZE_THREADS=ON $(CMAKE_FLAGS)
	$(CTEST) $(BUILD)/races -R '^(base|engine|server|library)$$'

ARM64_FLAGS := --toolchain=cmake/arm64.cmake -DCMAKE_SYSROOT=$(QUERN_DEV_CACHE)/arm64 $(CMAKE_FLAGS)

arm64:
	@scripts/setup.sh arm64
	@scripts/setup_arm64.sh
	@CXX=clang++-19 scripts/build.sh $(BUILD)/arm64 quern $(ARM64_FLAGS)

test-arm64: arm64
	@scripts/setup_arm64.sh test
	@scripts/build.sh $(BUILD) portability_tests -DQUERN_TESTS=ON $(CMAKE_FLAGS)
	@scripts/build.sh $(BUILD)/arm64 portability_tests -DQUERN_TESTS=ON $(ARM64_FLAGS)
	QUERN_BUILD=$(BUILD) $(PYTHON) -m pytest -q -rs -m arm64

macos windows:
	@scripts/setup.sh cross
	@scripts/setup_cross.sh $@
	@scripts/build.sh $(BUILD)/$@ product --toolchain=cmake/$@.cmake -DQUERN_CROSS_ROOT=$(QUERN_DEV_CACHE)/$@ $(CMAKE_FLAGS)
	@scripts/archive.sh $(BUILD)/$@ $@

test-cross: all macos windows
	@scripts/setup.sh wine
	QUERN_BUILD=$(BUILD) $(PYTHON) -m pytest -q -rs -m cross

test-shaders:
	@scripts/setup.sh mesa
	@scripts/build.sh $(BUILD) all -DQUERN_TESTS=ON $(CMAKE_FLAGS)
	QUERN_BUILD=$(BUILD) $(PYTHON) -m pytest -q -rs -m shaders

shaders:
	@scripts/setup.sh shaders
	$(PYTHON) scripts/shaders.py $(QUERN_DEV_CACHE)/slang/slangtorch/bin/slangc

gpu-emulated:
	@scripts/setup.sh test
	@scripts/build.sh $(BUILD) gpu_emulated -DQUERN_TESTS=ON $(CMAKE_FLAGS)

gpu-check: all
	@scripts/setup.sh test
	@scripts/build.sh $(BUILD) random_lfm2 -DQUERN_TESTS=ON $(CMAKE_FLAGS)
	@scripts/gpu_check_folder.sh $(BUILD)

bench: all
	python3 bench/compare.py --quern $(BUILD)/quern $(PEERS) $(addprefix $(MODELS)/,$(shell cat bench/table.txt))

lint:
	@scripts/setup.sh lint
	@scripts/build.sh $(BUILD) build.ninja -DQUERN_TESTS=ON $(CMAKE_FLAGS)
	@scripts/lint.sh $(BUILD)

format:
	@scripts/setup.sh lint
	@scripts/lint.sh --fix

clean:
	rm -rf $(BUILD)
