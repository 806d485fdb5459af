PLATFORMS ?= linux/amd64 linux/arm64 windows/amd64 windows/arm64 darwin/arm64
C_FILES = $(wildcard csrc/*.[ch] examples/c/*.c .ci/testdata/pool_stress.c)
PYTHON_FILES = $(shell git ls-files "*.py")

.PHONY: build test test-models fuzz bench lint format lib dist clean

# The prism command.
build:
	go build ./cmd/prism

# Needs only Go and a C compiler, and no network once the modules are downloaded.
test:
	go test ./...

# Also the tests that download a model or compare with Python libraries.
test-models:
	go test -tags models -timeout 20m ./...

# Every fuzz target in turn. Minimising large inputs would take most of the time.
FUZZ_TIME ?= 10m
fuzz:
	git grep -oE '^func Fuzz[A-Za-z]+' -- '*_test.go' | sed 's|[^/]*:func | |' | while read -r package target; do \
		go test "./$$package" -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1x || exit; done

# Times prism beside ik_llama.cpp's llama-bench, and beside that of PrismML's llama.cpp if FORK names it.
bench: build
	mkdir -p build
	go run ./tools/compare -peer '$(PEER)' -fork '$(FORK)' -chart build/speed.svg $(BENCH_FLAGS)

# golangci-lint's cache names files by their full paths, so one shared between clones reports another's files.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/build/golangci-lint
lint:
	golangci-lint run
	CGO_ENABLED=0 golangci-lint run ./internal/abi
	clang-format --dry-run --Werror $(C_FILES)
	ruff check --no-cache $(PYTHON_FILES)
	mypy --cache-dir build/mypy --disallow-untyped-defs --ignore-missing-imports --follow-imports skip $(PYTHON_FILES)
	shellcheck .ci/run .ci/install scripts/dist
	actionlint

format:
	golangci-lint fmt
	clang-format -i $(C_FILES)

# The kernels as a static and a shared library, in build/.
lib:
	cmake -S . -B build
	cmake --build build --parallel 4

# Release archives, in dist/.
dist:
	scripts/dist $(PLATFORMS)

clean:
	rm -rf build dist prism prism.exe
