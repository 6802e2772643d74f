# Mocks of CUPTI and the CUDA driver, and a job that uses them: docs/trace.md.
cupti-simulator:
	$(MAKE) -C test/cuptisim OUT=../../build/cuptisim

.PHONY: cupti-simulator
