# Builds the simulator into $(OUT), and into $(OUT)/old as a driver that lacks NVML's newer symbols.
OUT ?= ../../build/nvmlsim
NVML_HEADERS := $(shell go list -f '{{.Dir}}' github.com/NVIDIA/go-nvml/pkg/nvml)
FLAGS := -O2 -g -Wall -Wextra -Wno-unused-parameter -Wno-deprecated-declarations -isystem '$(NVML_HEADERS)'
LIBRARY = mkdir -p $(@D) && $(CC) $(FLAGS) -shared -fPIC -pthread -Wl,-soname,libnvidia-ml.so.1 -o $@ $(filter %.c,$^) -lm
CORE := sim.h scenario.c trace.c model.c api_devices.c api_inventory.c api_sensors.c

all: $(OUT)/libnvidia-ml.so.1 $(OUT)/old/libnvidia-ml.so.1

$(OUT)/libnvidia-ml.so.1: $(CORE) api_recent.c
	$(LIBRARY)

$(OUT)/old/libnvidia-ml.so.1: $(CORE)
	$(LIBRARY)

.PHONY: all
