# One archive that tries gpuwrap on a machine's real GPUs: docs/hardware-check.md.
HARDWARE_CHECK_OUT ?= dist
HARDWARE_CHECK_NAME = gpuwrap-hardware-check
HARDWARE_CHECK_STAGE = $(HARDWARE_CHECK_OUT)/$(HARDWARE_CHECK_NAME)
HARDWARE_CHECK_COMMANDS = gpuwrap gpureport gpu-metrics
HARDWARE_CHECK_MAX_BYTES = 60000000

# With HARDWARE_CHECK_ARCH (amd64 or arm64), the programs are built as a release's are, to need only glibc 2.28.
hardware-check: $(if $(HARDWARE_CHECK_ARCH),,build)
	rm -rf '$(HARDWARE_CHECK_STAGE)' '$(HARDWARE_CHECK_STAGE).tar.gz'
ifdef HARDWARE_CHECK_ARCH
	scripts/build-portable '$(HARDWARE_CHECK_ARCH)' '$(HARDWARE_CHECK_STAGE)/bin' '$(GO_LDFLAGS)' $(HARDWARE_CHECK_COMMANDS:%=./cmd/%) ./test/hardware
else
	install -D -t '$(HARDWARE_CHECK_STAGE)/bin' $(HARDWARE_CHECK_COMMANDS:%=bin/%)
	go build -ldflags '$(GO_LDFLAGS)' -o '$(HARDWARE_CHECK_STAGE)/bin/' ./test/hardware
endif
	mv '$(HARDWARE_CHECK_STAGE)/bin/hardware' '$(HARDWARE_CHECK_STAGE)/hardware-check'
	install -m 644 -t '$(HARDWARE_CHECK_STAGE)' test/hardware/workloads.py LICENSE
	install -m 644 docs/hardware-check.md '$(HARDWARE_CHECK_STAGE)/README.md'
	tar -C '$(HARDWARE_CHECK_OUT)' --owner=0 --group=0 --mode=a+rX -czf '$(HARDWARE_CHECK_STAGE).tar.gz' $(HARDWARE_CHECK_NAME)
	rm -rf '$(HARDWARE_CHECK_STAGE)'
	@size=$$(wc -c <'$(HARDWARE_CHECK_STAGE).tar.gz'); echo "$(HARDWARE_CHECK_STAGE).tar.gz: $$size bytes"; \
		[ $$size -lt $(HARDWARE_CHECK_MAX_BYTES) ] || { echo "the bundle must stay under $(HARDWARE_CHECK_MAX_BYTES) bytes" >&2; exit 1; }

simulated-smi: build/nvmlsim/bin/nvidia-smi

build/nvmlsim/bin/nvidia-smi: test/smisim/nvidia-smi.c | simulator
	mkdir -p $(@D)
	$(CC) -O2 -g -Wall -Wextra -Wno-deprecated-declarations -isystem "$$(go list -f '{{.Dir}}' github.com/NVIDIA/go-nvml/pkg/nvml)" \
		-o $@ $< build/nvmlsim/libnvidia-ml.so.1 -lm

.PHONY: hardware-check simulated-smi
