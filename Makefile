VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
BUILT ?= $(shell git log -1 --format=%cs 2>/dev/null)
PREFIX ?= /usr/local
GPUWRAP_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuwrap-tools
export GPUWRAP_TOOLS

# go-nvml wraps deprecated calls too, and the compiler would warn of each.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
VERSION_PACKAGE := github.com/gpuwrap/gpuwrap/internal/base/version
GO_LDFLAGS := -s -w -X $(VERSION_PACKAGE).release=$(VERSION) -X $(VERSION_PACKAGE).built=$(BUILT)
# Most tests wait more than they compute.
GO_TEST := RAPID_SEED=1 go test -count=1 -parallel 6 -timeout 15m $(TESTFLAGS)

build:
	go build -ldflags '$(GO_LDFLAGS)' -o bin/ ./cmd/...

build-race:
	go build -race -o build/race/ ./cmd/gpuwrap

simulator:
	$(MAKE) -C test/nvmlsim OUT=../../build/nvmlsim

install: build
	install -D -t '$(DESTDIR)$(PREFIX)/bin' bin/*

demo: build simulator
	scripts/demo

# The tests under test/ run the built commands, and choose for themselves where to use the race detector's build.
test: build simulator
	$(GO_TEST) -race ./cmd/... ./internal/...
	$(GO_TEST) ./test/...

test-integration: build simulator
	scripts/install-tools
	$(GO_TEST) -tags integration ./test/integration/...

# Runs each fuzz target for FUZZTIME. Their seeds run as part of make test.
FUZZTIME ?= 10s
fuzz:
	for package in $$(go list ./...); do for target in $$(go test -list '^Fuzz' $$package | grep ^Fuzz); do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package || exit; done; done

TEST_TAGS := integration,dist,bench,k8s,spark
lint:
	scripts/install-tools lint
	go vet -tags $(TEST_TAGS) ./...
	'$(GPUWRAP_TOOLS)/lint/bin/golangci-lint' run --build-tags $(TEST_TAGS)
	git ls-files -z --cached --others --exclude-standard | xargs -0 awk 'FNR == 1 && /^#!.*[\/ ](ba)?sh( |$$)/ { print FILENAME } { nextfile }' | xargs shellcheck

clean:
	rm -rf bin build dist

-include $(wildcard mk/*.mk)

.PHONY: build build-race simulator install demo test test-integration fuzz lint clean
