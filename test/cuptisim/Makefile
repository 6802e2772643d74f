# Builds a mock CUDA driver and a job into $(OUT), and a mock CUPTI into $(OUT)/cupti.
OUT ?= ../../build/cuptisim
ABI := ../../internal/sampler/cupti/cupti_abi.h
FLAGS := -O1 -g -Wall -Wextra -Wno-unused-parameter -pthread -I$(dir $(ABI))
LIBRARY = mkdir -p $(@D) && $(CC) $(FLAGS) -shared -fPIC -Wl,-soname,$(@F) -o $@ $< -ldl

all: $(OUT)/cupti/libcupti.so.12 $(OUT)/cuda-job

$(OUT)/cupti/libcupti.so.12: cupti.c $(ABI)
	$(LIBRARY)

$(OUT)/libcuda.so.1: cuda.c
	$(LIBRARY)

$(OUT)/cuda-job: job.c $(ABI) $(OUT)/libcuda.so.1
	$(CC) $(FLAGS) -o $@ $< $(OUT)/libcuda.so.1 -Wl,-rpath,'$$ORIGIN' -ldl

.PHONY: all
