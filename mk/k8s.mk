ADAPTER_PACKAGE := sigs.k8s.io/prometheus-adapter/cmd/adapter
ADAPTER_VERSION := v0.12.0
# It takes minutes to compile, once. With ADAPTER= a stand-in applies the chart's rule.
ADAPTER := $(GPUWRAP_TOOLS)/prometheus-adapter-$(ADAPTER_VERSION)/adapter

# deploy/ on a real one-node cluster: docs/kubernetes.md. It needs root, and fails where it cannot run.
test-k8s: build simulator $(ADAPTER)
	scripts/install-tools slurm s3 'k8s/*'
	GPUWRAP_TEST_STRICT=1 go test -count=1 -parallel 16 -timeout 15m -tags k8s ./test/k8s/ $(TESTFLAGS) -adapter='$(ADAPTER)'

# In a module of its own, to keep its dependencies out of ours, and not optimized, to compile sooner.
$(GPUWRAP_TOOLS)/prometheus-adapter-%/adapter:
	mkdir -p '$(@D)'
	cd '$(@D)' && echo 'module adapter' >go.mod && go get -tool $(ADAPTER_PACKAGE)@$* && \
		CGO_ENABLED=0 GOGC=400 go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' $(ADAPTER_PACKAGE)

.PHONY: test-k8s
