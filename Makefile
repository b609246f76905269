# Narrow quick, test and lint with PKGS, as in: make lint PKGS=./agent/...
PKGS =
TESTFLAGS =
BENCHFLAGS =
# How many packages make test runs at once. Each starts servers of its own, and spends time waiting for them.
JOBS = 2
DEMO_PORT = 8642
# Narrow dist with TARGETS, as in: make dist TARGETS=linux/amd64
TARGETS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
IMAGE_TARGETS = linux/amd64 linux/arm64
VERSION = $(shell git describe --tags --always --dirty)

# The settings of xcaddy and of dist. The targets that use them share one compilation of Caddy.
STATIC = CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath"
TEST_CADDY = $(CURDIR)/.cache/test/caddy

.PHONY: build dist image docs demo quick test versions hosts fixtures knockouts bench siege lint

# bin/caddy, as xcaddy.json describes it.
build:
	go run ./dev/build -config xcaddy.json -output bin/caddy

# An archive in dist/ for each target, and their checksums.
dist:
	go run ./dev/dist -version "$(VERSION)" $(TARGETS)

# dist/caddy-parse-mcp-image.tar, an OCI image for docker load. It needs no container engine.
image:
	go run ./dev/dist -image -version "$(VERSION)" $(IMAGE_TARGETS)

# Rewrites the pages that follow from the code.
docs:
	go run ./dev/reference

# Unlike go run, exec lets a signal to make reach the demo.
demo:
	@echo "Compiling the demo's launcher. The first time, Go downloads its modules too..."
	@$(STATIC) go build -o bin/demo ./dev/demo
	@exec env $(STATIC) bin/demo -port $(DEMO_PORT)

# The packages whose tests do not link dev/stack, and so cannot start a server.
QUICK = $(shell go list -test -f '{{.ImportPath}} {{.Deps}}' $(or $(PKGS),./...) | \
	grep -v /dev/stack | sed -n 's/^\([^ ]*\)\.test .*/\1/p')

quick:
	@$(STATIC) go test -vet=off $(TESTFLAGS) $(or $(QUICK),$(error each of these packages needs a server: use make test))

# A whole run builds Caddy once, on every core. A first run also installs the servers. Vetting is lint's job.
TEST = go test -race -vet=off -p $(JOBS) -timeout 45m $(TESTFLAGS)

test:
ifeq ($(PKGS),)
	go build -race -ldflags='-s -w' -o "$(TEST_CADDY)" ./cmd/caddy
	PARSE_MCP_CADDY="$(TEST_CADDY)" $(TEST) ./...
else
	$(TEST) $(PKGS)
endif

# Every supported Parse Server and MongoDB, where make test runs the oldest and the default.
versions:
	go test -timeout 45m $(TESTFLAGS) ./test/versions -all

# Every host of docs/clients.md, where make test runs the two that are quickest to install.
hosts:
	go test -timeout 30m $(TESTFLAGS) ./test/hosts -all

# Records a release for test/release, as in: make fixtures RELEASE=v1.1.0 SOURCE=../v1.1.0
RECORD = -release $(or $(RELEASE),$(error set RELEASE)) -source $(abspath $(or $(SOURCE),$(error set SOURCE)))

fixtures:
	go test ./test/release -run Recording $(RECORD)
	go test ./test/release/api $(RECORD)

# Removes one safeguard at a time, and fails unless the tests in test/oracle notice.
knockouts:
	go run ./dev/knockouts

# Compares with Parse Server, the MongoDB driver and two other MCP servers. See docs/performance.md.
bench:
	go run ./dev/bench $(BENCHFLAGS)

# Measures what ordinary users notice while others flood the endpoint. See docs/performance.md.
siege:
	go test ./test/siege -run '^$$' -bench 'Siege/$(ONLY)' -benchtime 1x -timeout 45m $(BENCHFLAGS)

lint:
	$(STATIC) go run ./dev/lint $(PKGS)
