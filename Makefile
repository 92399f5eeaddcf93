export CGO_ENABLED := 0

# The race detector needs cgo. The tag keeps Pebble on the same zstd as the binary.
ifdef RACE
TEST_ENV := CGO_ENABLED=1
TEST_FLAGS := -race -tags pebblegozstd
endif

.PHONY: build demo test e2e lint

build:
	go build -o bin/podtape ./cmd/podtape

demo: build
	bin/podtape demo

# Needs only Go. RACE=1 adds the race detector.
test:
	$(TEST_ENV) go test $(TEST_FLAGS) -timeout 30m ./...

# Needs the programs that .ci/install-tools installs, on PATH.
e2e: build
	PODTAPE_BIN=$(CURDIR)/bin/podtape go test -tags e2e -count 1 -timeout 30m ./e2e/...
	go test -tags e2e -count 1 -timeout 30m -run Million ./internal/etcdapi

lint:
	go vet -tags e2e ./...
	golangci-lint run
