# Each row of docs/performance.md, beside its baseline. BENCH picks some: make bench BENCH=Sampling
BENCH ?= .
bench: build simulator
	scripts/install-tools 'bench/*'
	go test -tags bench ./test/bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 2h

.PHONY: bench
