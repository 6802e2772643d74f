# Folders of real traces. One with no index.tsv of its own is read by test/score/traces.tsv.
TRACES ?= ../shared/traces ../shared/traces-more

score:
	@go run ./test/score $(TRACES)
	@printf '\nRegression test on generated runs: the tuning set\n\n'
	@go run ./test/score -generated tuning
	@printf '\nRegression test on generated runs: the second set\n\n'
	@go run ./test/score -generated second

.PHONY: score
