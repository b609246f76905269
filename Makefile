# Narrow test and lint with PKGS, as in: make lint PKGS=./agent/...
PKGS =
TESTFLAGS =
DEMO_PORT = 8642

.PHONY: build demo test knockouts lint

# bin/caddy, as xcaddy.json describes it.
build:
	go run ./dev/build -config xcaddy.json -output bin/caddy

# Unlike go run, exec lets a signal to make reach the demo.
demo:
	@go build -o bin/demo ./dev/demo
	@exec bin/demo -port $(DEMO_PORT)

# Each package starts servers of its own, hence -p. A first run also installs them and builds Caddy.
test:
	go test -race -p 2 -timeout 45m $(TESTFLAGS) $(or $(PKGS),./...)

# Removes one safeguard at a time, and fails unless the tests in test/oracle notice.
knockouts:
	go run ./dev/knockouts

lint:
	go run ./dev/lint $(PKGS)
