DIST_ARCHES ?= amd64 arm64
DIST_DIR ?= dist

# The commands in bin/ write the man pages and completions, since a release's may be for another processor.
dist: build
	scripts/dist '$(DIST_DIR)' '$(VERSION)' '$(GO_LDFLAGS)' $(DIST_ARCHES)

# Apart from test-integration, because it compiles everything again for each processor.
test-dist: build simulator
	scripts/install-tools dist/checks
	DIST_ARCHES='$(DIST_ARCHES)' go test -count=1 -timeout 30m $(TESTFLAGS) -tags dist ./test/dist/

.PHONY: dist test-dist
