ADAPTER_PACKAGE := sigs.k8s.io/prometheus-adapter/cmd/adapter
ADAPTER_VERSION := v0.12.0
ADAPTER := $(GPUWRAP_TOOLS)/prometheus-adapter-$(ADAPTER_VERSION)/adapter

# deploy/ on a real one-node cluster: docs/kubernetes.md. It needs root.
test-k8s: build simulator
	scripts/install-tools slurm s3 'k8s/*'
	go test -count=1 -parallel 12 -timeout 15m -tags k8s ./test/k8s/ $(TESTFLAGS)

# The same with the real prometheus-adapter, which takes minutes to compile, in place of the test's stand-in.
test-k8s-adapter: $(ADAPTER)
	$(MAKE) test-k8s TESTFLAGS='$(TESTFLAGS) -adapter $(ADAPTER)'

# In a module of its own, to keep its dependencies out of ours.
$(ADAPTER):
	mkdir -p '$(@D)'
	cd '$(@D)' && echo 'module adapter' >go.mod && go get -tool $(ADAPTER_PACKAGE)@$(ADAPTER_VERSION) && go build -ldflags=-s $(ADAPTER_PACKAGE)

.PHONY: test-k8s test-k8s-adapter
