# contrib/spark on a real Spark cluster of two workers: docs/scale.md.
test-spark: build simulator
	scripts/install-tools 'spark/*'
	go test -count=1 -timeout 20m -tags spark ./test/spark/ $(TESTFLAGS)

.PHONY: test-spark
